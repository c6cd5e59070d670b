-- Writes a job, and keeps all that depends on it in step, as `machine/queueing.rs` does.
--
-- A sequence is a list that its jobs link through `previous` and `next`. A job that has a previous one is blocked.

-- The working copy of each job that has been loaded, or false if there is no such job, and the jobs to write.
local jobs, changed_jobs = {}, {}

-- Returns the name of the job's substate if it has one, as `JobStatus::substate` does.
local function substate_of(job)
  if job.state == 'delayed' then
    local waiting = job.run and job.run.waiting
    if waiting then return waiting.is_stuck and 'stuck' or 'waiting' end
    return job.attempts > 0 and 'retrying' or 'scheduled'
  elseif job.state == 'failed' then
    if job.is_cancelled then return 'cancelled' end
    return job.is_in_sequence and not job.previous and 'holds_sequence' or 'errored'
  end
  return false
end

-- Returns the parts of a status on which other records depend.
local function standing_of(job)
  local ready_at = job.state == 'inactive' and not job.previous and job.priority
  local letter = SUBSTATE_LETTERS[substate_of(job)] or STATE_LETTERS[job.state]
  if ready_at and not job.group then letter = priority_letter(ready_at) end
  return {
    state = job.state, due_at = job.due_at, ready_at = ready_at, debounce_key = job.debounce_key,
    letter = letter, timer = job.due_at > 0 and sortable(job.id),
  }
end

-- The standing of a job that does not exist.
local NO_STANDING = {ready_at = false, debounce_key = false, letter = false, timer = false}

-- Returns the working copy of a job, or false. Its `standing` says how the job is filed.
local function get_job(id)
  local job = jobs[id]
  if job == nil then
    local packed = get_field(job_fields, id)
    job = packed and unpack_status(id, packed)
    jobs[id] = job
    if job then
      job.standing = standing_of(job)
      if job.recent_claim then job.standing.letter, job.standing.timer = false, false end
      -- Version 1 filed a job in DUE under its plain id, and in INDEX without regard to its substate.
      if job.is_version_1 and substate_of(job) then job.standing.letter = STATE_LETTERS[job.state] end
      if job.is_version_1 and job.due_at > 0 then job.standing.timer = id end
    end
  end
  return job
end

local function join_sequence(job)
  local field = 'sequence:' .. job.job_type .. '\0' .. job.sequence
  job.is_in_sequence, job.previous = true, get_field(job_fields, field)
  job_fields.pending[field] = job.id
  if job.previous then
    local previous = get_job(job.previous)
    previous.next, changed_jobs[previous.id] = job.id, previous
  end
end

-- Takes a job out of its sequence. Returns the job that leads the sequence instead, if there is one.
local function leave_sequence(job)
  local previous, following = job.previous and get_job(job.previous), job.next and get_job(job.next)
  if previous then previous.next, changed_jobs[previous.id] = job.next, previous end
  if following then
    following.previous, changed_jobs[following.id] = job.previous, following
  else
    job_fields.pending['sequence:' .. job.job_type .. '\0' .. job.sequence] = job.previous
  end
  job.is_in_sequence, job.previous, job.next = false, false, false
  return not previous and following
end

-- Moves a job in INDEX and DUE, and sets or frees its debounce key.
local function refile(job, before, after)
  local id, job_type = job.id, job.job_type
  if before.letter ~= after.letter then
    if before.letter then scores[INDEX][index_member(job_type, before.letter, id)] = false end
    if after.ready_at and not job.group then
      add_to_line(ungrouped_line(job_type), after.ready_at, id)
    elseif after.letter then
      scores[INDEX][index_member(job_type, after.letter, id)] = '0'
    end
  end
  if before.timer ~= after.timer or before.due_at ~= after.due_at then
    if before.timer then scores[DUE][before.timer] = false end
    if after.timer then scores[DUE][after.timer] = integer_text(after.due_at) end
  end
  if before.debounce_key ~= after.debounce_key then
    local field = 'debounce:' .. job_type .. '\0' .. (before.debounce_key or after.debounce_key)
    job_fields.pending[field] = after.debounce_key and id
  end
end

-- Updates the records that depend on a job, which has this standing from now on.
local function follow_change(job, after)
  local before, job_type = job.standing, job.job_type
  job.standing = after
  refile(job, before, after)
  local claim = job.recent_claim
  if claim then
    claim.jobs[job.id], claim.count, claim.has_changed, job.recent_claim = nil, claim.count - 1, true, nil
  end

  local has_ended_attempt = before.state == 'active' and after.state ~= 'active'
  local has_become_inactive = after.state == 'inactive' and before.state ~= 'inactive'
  if has_become_inactive and not before.state then
    announce_new_job(job_type)
  elseif has_become_inactive or after.ready_at and not before.ready_at then
    hint('ready', job_type)
  elseif has_ended_attempt and get_type(job_type).limits.concurrency then
    hint('ready', job_type)
  end
  if after.state == 'delayed' and (before.state ~= 'delayed' or before.due_at ~= after.due_at) then
    hint('delayed', job_type)
  end

  local active = STATE_LETTERS.active
  local active_change = (after.letter == active and 1 or 0) - (before.letter == active and 1 or 0)
  active_changes[job_type] = (active_changes[job_type] or 0) + active_change
  if job.group and (active_change ~= 0 or has_ended_attempt or before.ready_at ~= after.ready_at) then
    local group = get_group(job_type, job.group)
    group.active, changed_groups[group.name] = group.active + active_change, group
    if before.ready_at ~= after.ready_at then move_in_group(group, job.id, before.ready_at, after.ready_at) end
    if has_ended_attempt and group.due_at == 0 then unpark(group) end
  end
end

-- Writes a job that is new or has changed. A job is in its sequence until it completes or is cancelled. A job that has
-- failed stays in it, unless the sequence is to continue.
local function put_job(job)
  if job.state ~= 'delayed' then job.debounce_key = false end
  local successor
  if job.sequence then
    local has_left_by_failure = job.state == 'failed' and (job.is_cancelled or job.continues_after_failure)
    local belongs = job.state ~= 'complete' and not has_left_by_failure
    if belongs and not job.is_in_sequence then join_sequence(job) end
    if job.is_in_sequence and not belongs then successor = leave_sequence(job) end
  end
  changed_jobs[job.id] = job
  follow_change(job, standing_of(job))
  if successor then put_job(successor) end
end

-- Deletes a job with all that belongs to it.
local function remove_job(job)
  local id, pending = job.id, job_fields.pending
  local key = get_field(job_fields, id .. ':k')
  if key then pending[key], pending[id .. ':k'] = false, false end
  pending[id], pending[id .. ':d'], pending[id .. ':r'], pending[id .. ':e'] = false, false, false, false
  for number = math.max(1, job.lines - LOG_LINES + 1), job.lines do pending[format('%s:%d', id, number)] = false end
  for number = 1, job.entries do
    local field = format('%s:u%d', id, number)
    pending[id .. ':u:' .. get_field(job_fields, field)] = false
    pending[field] = false
  end
  jobs[id], changed_jobs[id] = false, nil
  emit('remove', id, job.job_type)
  local successor = job.is_in_sequence and leave_sequence(job)
  follow_change(job, NO_STANDING)
  if successor then put_job(successor) end
end

-- Writes each job of a recent claim, so that INDEX, DUE and the job's group have it.
local function write_recent_claim(claim)
  local ids = {}
  for id in pairs(jobs_of_claim(claim)) do ids[#ids + 1] = id end
  prefetch_job_fields(ids)
  for _, id in ipairs(ids) do put_job(get_job(id)) end
end
