-- The changes for resumable runs, as in `machine/runs.rs`.

local MOST_ARRIVALS = 4294967295

local function is_cancel_requested(job)
  return job.run and job.run.cancellation == 'requested'
end

local function is_wait_over(run)
  return run.waiting and run.waiting.wake_after > 0 and run.arrivals >= run.waiting.wake_after
end

local function update_run(job, update)
  for _, entry in ipairs(update.entries) do put_entry(job, entry[1], entry[2]) end
  local run = run_of(job)
  run.has_checkpoints, run.needs_undo = true, run.needs_undo or update.needs_undo or nil
  if update.has_advanced then job.lost_leases, job.is_failing = 0, false end
end

function job_changes.checkpoint(job, change)
  update_run(job, change.update)
  -- Nothing changes by which the job is filed, so only a job of a recent claim has more to be written than its status.
  if job.recent_claim then put_job(job) else changed_jobs[job.id] = job end
  return is_cancel_requested(job) and {'cancelling', {}} or nil
end

-- Saves the children of an active job, and delays the job unless its wait is over already.
local function suspend(job, suspension)
  for _, child in ipairs(suspension.children) do
    local id = add_definition(child[2])
    put_entry(job, child[1], id)
    add_job(id, child[2], {arrivals = 0, parent = {id = tonumber(job.id), entry = child[1]}})
  end
  local wait = suspension['until'] and math.max(0, suspension['until'] - now)
  enter_state(job, 'delayed', wait)
  run_of(job).waiting = suspension.waiting
  if wait == 0 or is_wait_over(job.run) then enter_state(job, 'inactive') end
  put_job(job)
end

-- Counts signals or ended children, queues the job if they end its wait, and writes the job.
local function note_arrivals(job, count)
  job.run.arrivals = math.min(job.run.arrivals + count, MOST_ARRIVALS)
  if is_wait_over(job.run) then
    enter_state(job, 'inactive')
    emit('promotion', job.id, job.job_type)
  end
  put_job(job)
end

function job_changes.signal(job, change)
  if has_ended(job.state) then return {job.state, {}} end
  local signals = job.run and job.run.signals or {}
  for _, fingerprint in ipairs(signals) do
    if fingerprint == change.fingerprint then return nil end
  end
  if #signals >= MAX_SIGNALS then return {'too_many_signals', {}} end
  signals[#signals + 1], run_of(job).signals = change.fingerprint, signals
  put_entry(job, 'signal:' .. #signals, '[' .. integer_text(now) .. ',' .. change.json .. ']')
  note_arrivals(job, MOST_ARRIVALS)
end

-- Writes a child's outcome to its parent's entry for it, if the job is a child and its parent still exists. A child
-- that runs again has no outcome.
local function report_to_parent(job, outcome)
  local link = job.run and job.run.parent
  local parent = link and get_job(integer_text(link.id))
  if not parent then return end
  put_entry(parent, link.entry, outcome and job.id .. ' ' .. outcome or job.id)
  note_arrivals(parent, outcome and 1 or 0)
end

-- Cancels a job whose steps a worker has to undo first.
local function begin_cancelling(job)
  if not job.run.cancellation then
    job.run.cancellation, job.updated_at = 'requested', now
    append_log(job, 'cancelled | its steps are undone first')
    if job.state == 'active' then emit('taken', job.id, job.job_type) else enter_state(job, 'inactive') end
  end
  put_job(job)
end
