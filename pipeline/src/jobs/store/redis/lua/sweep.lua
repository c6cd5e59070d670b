-- Deals with the jobs and the groups that have fallen due, as `machine/sweep.rs` does.

-- Takes a job whose lease has run out from its worker, unless the worker has a grace period left. Returns whether the
-- job has lost its lease.
local function end_lease(job)
  local lease_end = gaps.extend(job.grace)
  if lease_end then
    job.due_at, job.grace = lease_end, math.floor(job.grace / 2)
    return false
  end
  job.lost_leases = job.lost_leases + 1
  local is_guilty = job.is_alone and job.lost_leases >= LOST_LEASES
  local needs_worker = job.has_failure_hook or job.run and job.run.needs_undo
  if job.is_failing or is_guilty and not needs_worker then
    enter_state(job, 'failed')
    emit('failed', job.id, job.job_type, LOST_LEASES_ERROR)
    report_to_parent(job, 'failed ' .. LOST_LEASES_ERROR)
    record_error(job, LOST_LEASES_ERROR)
  else
    enter_state(job, 'inactive')
    job.is_failing = is_guilty
    append_log(job, 'lease lost | its worker died or stalled')
  end
  return true
end

-- Prunes, promotes or frees up to `limit` jobs, and returns those that have lost their leases.
local function sweep_jobs(limit)
  local ids, lost, deleted_fields = {}, {}, 0
  local timers = due_members(DUE, limit)
  for i, timer in ipairs(timers) do ids[i] = string.match(timer.name, '%d+') end
  prefetch_job_fields(ids)
  for i, id in ipairs(ids) do
    local job = get_job(id)
    if not job then
      -- A job that was deleted by hand must not stop every sweep.
      scores[DUE][timers[i].name] = false
    elseif job.state == 'complete' then
      deleted_fields = deleted_fields + math.min(job.lines, LOG_LINES) + job.entries
      remove_job(job)
    elseif job.state == 'active' then
      if end_lease(job) then lost[#lost + 1] = job end
      put_job(job)
    else
      enter_state(job, 'inactive')
      emit('promotion', id, job.job_type)
      put_job(job)
    end
    -- Jobs with long logs end a sweep early, so that it does not hold the server up.
    if deleted_fields >= 10 * BATCH then break end
  end
  return lost
end

-- Unparks the groups whose rate allows another job, and forgets those that have neither jobs nor recent starts.
local function sweep_groups(limit)
  for _, timer in ipairs(due_members(DUE_GROUPS, limit)) do
    local separator = string.find(timer.name, '\0', 1, true)
    local group = get_group(sub(timer.name, 1, separator - 1), sub(timer.name, separator + 1))
    if group.first then unpark(group) else put_group(group) end
  end
end

-- Files some of the delayed and failed jobs of version 1 under their substates. The field `refile_from` has the member
-- of INDEX after which to go on, until all are done. Returns whether jobs may be left.
local function refile_old_jobs(limit)
  local after = get_field(meta_fields, 'refile_from')
  if not after then return false end
  for _ = 1, limit do
    local member = call('ZRANGEBYLEX', INDEX, '(' .. after, '+', 'LIMIT', 0, 1)[1]
    if not member then
      after = false
      break
    end
    local prefix = sub(member, 1, string.find(member, '\0', 1, true) + 1)
    local letter = sub(prefix, -1)
    if letter == STATE_LETTERS.delayed or letter == STATE_LETTERS.failed then
      local job = get_job(sub(member, #prefix + 2))
      if job and job.is_version_1 then put_job(job) end
      after = member
    else
      after = prefix .. '~'
    end
  end
  meta_fields.pending.refile_from = after
  return after ~= false
end

function queue_changes.sweep(change)
  gaps.observe()
  local next_due = refile_old_jobs(change.limit) and now or math.huge
  for _, claim in ipairs(recent_claims) do
    if math.abs(now - claim.started_at) >= RECENT_FOR or claim.due_at <= now then write_recent_claim(claim) end
  end
  local lost = sweep_jobs(change.limit)
  sweep_groups(change.limit)
  forget_expired()

  for _, claim in ipairs(recent_claims) do
    if claim.count > 0 then next_due = math.min(next_due, claim.due_at) end
  end
  next_due = math.min(next_due, earliest_time(DUE), earliest_time(DUE_GROUPS))
  -- A due schedule is left out, so that one that cannot fire does not make the caller sweep without a pause.
  local next_schedule = earliest_time(SCHEDULES)
  if next_schedule > now then next_due = math.min(next_due, next_schedule) end

  local numbers, lost_types = {now, next_due < math.huge and next_due or 0, next_schedule <= now and 1 or 0}, {}
  for i, job in ipairs(lost) do
    numbers[2 * i + 2], numbers[2 * i + 3] = tonumber(job.id), job.state == 'failed' and 1 or 0
    lost_types[i] = job.job_type
  end
  return {'swept', numbers, lost_types}
end
