-- The edits of a job's working copy that several changes share.

local function has_ended(state)
  return state == 'complete' or state == 'failed'
end

-- Sets the job's state and when it is due, and clears what belonged to its old state.
local function enter_state(job, state, wait)
  job.state, job.due_at, job.updated_at = state, wait and now + wait or 0, now
  job.grace, job.is_alone, job.has_failure_hook, job.is_cancelled = 0, false, false, false
  if state == 'delayed' then job.promote_at = job.due_at end
  if has_ended(state) then job.is_failing = false end
  local run = job.run
  if run then run.waiting, run.cancellation = nil, run.cancellation and not has_ended(state) and 'undoing' or nil end
end

-- Adds a line to the job's log, and deletes the line that falls out of LOG_LINES.
local function append_log(job, line)
  job.lines = job.lines + 1
  job_fields.pending[format('%s:%d', job.id, job.lines)] = line
  if job.lines > LOG_LINES then job_fields.pending[format('%s:%d', job.id, job.lines - LOG_LINES)] = false end
end

-- Makes the error the job's outcome, and adds it to the job's log.
local function record_error(job, message)
  job.failed_at, job_fields.pending[job.id .. ':e'], job_fields.pending[job.id .. ':r'] = now, message, false
  append_log(job, 'error | ' .. message)
end

local function put_edited_job(job)
  job.updated_at = now
  put_job(job)
end

-- Returns the details of the job's run, and gives the job some if it has none.
local function run_of(job)
  job.run = job.run or {arrivals = 0}
  return job.run
end

local function put_entry(job, name, value)
  local field = job.id .. ':u:' .. name
  if job.entries == 0 or not get_field(job_fields, field) then
    job.entries = job.entries + 1
    job_fields.pending[format('%s:u%d', job.id, job.entries)] = name
  end
  job_fields.pending[field], run_of(job).has_entries = value, true
end
