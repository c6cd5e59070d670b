-- The changes to jobs that exist, as in `machine/changes.rs`.

-- Returns the reply with which a guard refuses the job, if it does. A guard is a token, a list of states, or a
-- table with such a list and the time of the job's last change.
local function refusal_of(guard, job)
  if type(guard) == 'number' then
    return (guard ~= job.token or job.state ~= 'active') and {'stale', {}} or nil
  end
  for _, state in ipairs(guard.states or guard) do
    if state == job.state then return guard.updated_at and guard.updated_at ~= job.updated_at and {'stale', {}} or nil end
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
  if transition.update then update_run(job, transition.update) end
  if transition.definition then
    job_fields.pending[id .. ':d'], job.bytes = transition.definition, #transition.definition
  end
  if transition.cancels and job.run and job.run.needs_undo and not has_ended(from) then return begin_cancelling(job) end
  if from == 'active' then
    if type(transition.guard) == 'table' then emit('taken', id, job.job_type) end
    job.duration = math.max(0, now - job.started_at)
    if type(transition.guard) == 'number' and is_cancel_requested(job) then
      enter_state(job, 'inactive')
      return put_job(job)
    end
    if transition.suspension then return suspend(job, transition.suspension) end
    if to == 'complete' then work_time = work_time + job.duration end
  end
  if attempts == 'add' then job.attempts = job.attempts + 1 end
  if attempts == 'reset' then
    job.attempts, job.lost_leases, job.progress, job.is_failing = 0, 0, 0, false
    for i in ipairs(job.run and job.run.signals or {}) do job.run.signals[i] = 0 end
  end
  local stays_cancelled = to == 'failed' and (job.is_cancelled or job.run and job.run.cancellation ~= nil)
  enter_state(job, to, transition.wait)
  job.is_cancelled = transition.cancels or stays_cancelled
  if to == 'complete' then
    job.progress = 100
    emit('complete', id, job.job_type)
  elseif to == 'failed' then
    emit(job.is_cancelled and 'cancelled' or 'failed', id, job.job_type, failure and failure.brief)
  elseif attempts == 'add' then
    emit('failed_attempt', id, job.job_type, failure and failure.brief)
  end
  if to == 'complete' then
    report_to_parent(job, job.run and 'complete ' .. (transition.result or 'null'))
  elseif to == 'failed' then
    report_to_parent(job, 'failed ' .. (failure and failure.message or 'an operator failed it'))
  elseif has_ended(from) then
    report_to_parent(job)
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
  put_entry(job, change.name, change.value)
  put_job(job)
end

function job_changes.remove(job)
  if not has_ended(job.state) then report_to_parent(job, 'failed it was removed') end
  remove_job(job)
end

function queue_changes.renew(change)
  local ids, lost, lease = {}, {}, change.lease
  for i, claim in ipairs(change.claims) do ids[i] = integer_text(claim[1]) end
  prefetch_job_fields(ids)
  for i, id in ipairs(ids) do
    local job = get_job(id)
    local is_held = job and not refusal_of(change.claims[i][2], job)
    if is_held then
      job.due_at, job.grace = now + lease.length, lease.grace
      put_job(job)
    end
    if not is_held or is_cancel_requested(job) then lost[#lost + 1] = i - 1 end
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
