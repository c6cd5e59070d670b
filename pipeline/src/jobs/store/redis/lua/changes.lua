-- The changes to jobs that exist, as in `machine/changes.rs`.

-- Sets the job's state and when it is due, and clears what belonged to its old state.
local function enter_state(job, state, wait)
  job.state, job.due_at, job.updated_at = state, wait and now + wait or 0, now
  job.grace, job.is_alone, job.has_failure_hook, job.is_cancelled = 0, false, false, false
  if state == 'delayed' then job.promote_at = job.due_at end
  if state == 'complete' or state == 'failed' then job.is_failing = false end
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

-- Returns the reply with which a guard refuses the job, if it does. A guard is a token or a list of states.
local function refusal_of(guard, job)
  if type(guard) == 'number' then
    return (guard ~= job.token or job.state ~= 'active') and {'stale', {}} or nil
  end
  for _, state in ipairs(guard) do
    if state == job.state then return nil end
  end
  return {job.state, {}}
end

-- Applies a change to its job, if the job exists and passes the guard. A change that has a token beside its guard also
-- needs that token to be the one of the job's latest claim.
local function change_job(change)
  local job, guard = get_job(change.id), change.guard or change.token
  if not job then return {'not_found', {}} end
  if change.token and change.token ~= job.token then return {'stale', {}} end
  return guard and refusal_of(guard, job) or job_changes[change.op](job, change)
end

function job_changes.transition(job, transition)
  local id, from, to, attempts, failure = job.id, job.state, transition.to, transition.attempts, transition.error
  if from == 'active' then
    if type(transition.guard) == 'table' then emit('taken', id, job.job_type) end
    job.duration = math.max(0, now - job.started_at)
    if to == 'complete' then work_time = work_time + job.duration end
  end
  if attempts == 'add' then job.attempts = job.attempts + 1 end
  if attempts == 'reset' then job.attempts, job.lost_leases, job.progress, job.is_failing = 0, 0, 0, false end
  local stays_cancelled = job.is_cancelled and to == 'failed'
  enter_state(job, to, transition.wait)
  job.is_cancelled = transition.cancels or stays_cancelled
  if to == 'complete' then
    job.progress = 100
    emit('complete', id, job.job_type)
  elseif to == 'failed' or attempts == 'add' then
    emit(to == 'failed' and 'failed' or 'failed_attempt', id, job.job_type, failure and failure.brief)
  end
  if to == 'complete' and transition.wait == 0 then return remove_job(job) end

  local forgets_result = from == 'complete' and to ~= 'complete'
  local forgets_error = from ~= 'complete' and job.failed_at > 0 and (to == 'complete' or attempts == 'reset')
  if failure then
    record_error(job, failure.message)
  elseif transition.result or forgets_result or forgets_error then
    job_fields.pending[id .. ':r'], job_fields.pending[id .. ':e'] = transition.result or false, false
  end
  put_job(job)
end

function job_changes.set_alone(job, change)
  job.is_alone, job.has_failure_hook = change.is_alone, change.is_alone and change.has_failure_hook
  put_edited_job(job)
end

function job_changes.progress(job, change)
  job.progress = change.percent
  emit('progress', job.id, job.job_type, integer_text(change.percent))
  put_edited_job(job)
end

function job_changes.log(job, change)
  append_log(job, change.line)
  put_edited_job(job)
end

function job_changes.prioritize(job, change)
  job.priority = change.priority
  put_edited_job(job)
end

function job_changes.set_entry(job, change)
  local field = job.id .. ':u:' .. change.name
  if not get_field(job_fields, field) then
    job.entries = job.entries + 1
    job_fields.pending[format('%s:u%d', job.id, job.entries)] = change.name
    put_job(job)
  end
  job_fields.pending[field] = change.value
end

job_changes.remove = remove_job

function queue_changes.renew(change)
  local ids, lost, lease = {}, {}, change.lease
  for i, claim in ipairs(change.claims) do ids[i] = integer_text(claim[1]) end
  prefetch_job_fields(ids)
  for i, id in ipairs(ids) do
    local job = get_job(id)
    if job and not refusal_of(change.claims[i][2], job) then
      job.due_at, job.grace = now + lease.length, lease.grace
      put_job(job)
    else
      lost[#lost + 1] = i - 1
    end
  end
  gaps.grant(now + lease.length)
  return {'renewed', lost}
end

function queue_changes.set_limits(change)
  local job_type = get_type(change.job_type)
  job_type.limits = change.limits
  if not change.limits.rate then job_type.starts = {} end
  hint('ready', change.job_type)
  -- A group counts only those of its active jobs that are written.
  for _, claim in ipairs(recent_claims) do
    if claim.job_type == change.job_type then write_recent_claim(claim) end
  end
end
