-- The stored forms of a job's status, and the recent claims that correct them.
--
-- A job that is saved without a delay or a sequence gets the *short form*, which is five MessagePack values: the length
-- of its definition, its type, its priority, its group or false, and when it was saved. If the job completes while its
-- claim is recent, four more are appended: the token, when the job started and ended, and its due_at. Any other change
-- gives the job the *long form*, which is the array that `pack_status` writes.
--
-- A *recent claim* is recorded once, in the field `claims` of META. Its jobs have the short form, which still says that
-- they are inactive, and they are in neither INDEX nor DUE. A claim has the fields job_type, token, started_at, due_at,
-- grace, count, and ids, which is a set that is unpacked only when it is needed.

local recent_claims = stored_claims and unpack_value(stored_claims) or {}

-- Returns the set of the jobs that are in a recent claim.
local function jobs_of_claim(claim)
  claim.jobs = claim.jobs or unpack_value(claim.ids)
  return claim.jobs
end

-- Makes an inactive job active under the claim.
local function start_job(job, claim)
  job.state, job.progress, job.token, job.due_at, job.grace = 'active', 0, claim.token, claim.due_at, claim.grace
  job.started_at, job.updated_at = claim.started_at, claim.started_at
  if job.run then job.run.arrivals = 0 end
end

-- Returns the long form of a status. Version 1 wrote its first 15 fields.
local function pack_status(job)
  return pack({
    job.job_type, job.state, job.priority, job.attempts, job.lost_leases, job.progress, job.token, job.due_at,
    job.lines, job.duration, job.created_at, job.promote_at, job.started_at, job.updated_at, job.failed_at,
    job.bytes, job.grace, job.entries, job.is_alone, job.has_failure_hook, job.is_failing, job.is_cancelled,
    job.group, job.debounce_key, job.sequence, job.continues_after_failure, job.is_in_sequence, job.previous, job.next,
    job.run,
  })
end

-- Names the fields of a long form. An optional field that has no value is false, and never nil. `run` is a map
-- with the fields of `RunDetails`, which leaves out those that have their defaults.
local function name_fields(id, fields)
  return {
    id = id, job_type = fields[1], state = fields[2], priority = fields[3], attempts = fields[4],
    lost_leases = fields[5], progress = fields[6], token = fields[7], due_at = fields[8], lines = fields[9],
    duration = fields[10], created_at = fields[11], promote_at = fields[12], started_at = fields[13],
    updated_at = fields[14], failed_at = fields[15], bytes = fields[16], grace = fields[17] or 0,
    entries = fields[18] or 0, is_alone = fields[19] or false, has_failure_hook = fields[20] or false,
    is_failing = fields[21] or false, is_cancelled = fields[22] or false, group = fields[23] or false,
    debounce_key = fields[24] or false, sequence = fields[25] or false, continues_after_failure = fields[26] or false,
    is_in_sequence = fields[27] or false, previous = fields[28] or false, next = fields[29] or false,
    run = fields[30] or false,
  }
end

-- Returns the status of an inactive job to which nothing has happened since it was saved.
local function new_status(id, bytes, job_type, priority, group, saved_at)
  local fields = {job_type, 'inactive', priority, 0, 0, 0, 0, 0, 0, 0, saved_at, saved_at, 0, saved_at, 0, bytes}
  local job = name_fields(id, fields)
  job.group = group
  return job
end

-- Returns a job's true status, from any form. `recent_claim` is set if the job is in one. A status of version 1 gets
-- the later fields here, so that a store is migrated job by job as it is used.
local function unpack_status(id, packed)
  local first, job_type, priority, group, saved_at, token, started_at, ended_at, due_at = unpack_value(packed)
  if type(first) == 'table' then
    local job = name_fields(id, first)
    if not job.bytes then
      job.is_version_1, job.bytes = true, call('HSTRLEN', JOBS, id .. ':d')
      job.is_cancelled = job.state == 'failed' and call('HGET', JOBS, id .. ':e') == 'cancelled'
    end
    return job
  end

  local job = new_status(id, first, job_type, priority, group, saved_at)
  if token then
    job.state, job.progress, job.token, job.due_at = 'complete', 100, token, due_at
    job.started_at, job.updated_at, job.duration = started_at, ended_at, math.max(0, ended_at - started_at)
    return job
  end
  for _, claim in ipairs(recent_claims) do
    if claim.job_type == job_type and jobs_of_claim(claim)[id] then
      start_job(job, claim)
      job.recent_claim = claim
      break
    end
  end
  return job
end
