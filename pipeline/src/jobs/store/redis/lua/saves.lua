-- The changes that add jobs, and those of schedules.

-- Whether the write has a change that adds a job, which a full server must refuse.
local adds_jobs = false

-- Gives a new job the short form of a status, and puts it in line.
local function add_ready_job(id, new)
  local job_type, priority, group = new.job_type, new.priority, new.keys.group or false
  -- An earlier change may have noted that there is no such job.
  job_fields.pending[id], jobs[id] = pack(#new.definition, job_type, priority, group, now), nil
  announce_new_job(job_type)
  if group then
    scores[INDEX][index_member(job_type, STATE_LETTERS.inactive, id)] = '0'
    move_in_group(get_group(job_type, group), id, false, priority)
  else
    add_to_line(ungrouped_line(job_type), priority, id)
  end
end

-- Gives a new job its status. If the job has a debounce key, it takes the key from the job that holds it, and removes
-- that job unless its period has ended.
local function add_job(id, new, run)
  local keys = new.keys
  local job = new_status(id, #new.definition, new.job_type, new.priority, keys.group or false, now)
  job.sequence, job.continues_after_failure = keys.sequence or false, keys.continues_after_failure or false
  job.run = run or false
  if new.delay > 0 then
    job.state, job.due_at, job.promote_at = 'delayed', now + new.delay, now + new.delay
    job.debounce_key = keys.debounce_key or false
    local held_by = job.debounce_key and get_field(job_fields, 'debounce:' .. new.job_type .. '\0' .. job.debounce_key)
    local holder = held_by and get_job(held_by)
    if holder and holder.due_at > now then
      remove_job(holder)
    elseif holder then
      holder.debounce_key = false
      put_job(holder)
    end
  end
  job.standing, jobs[id] = NO_STANDING, job
  put_job(job)
end

-- Stores the definition of a new job, and returns the job's id.
local function add_definition(new)
  last_id = last_id + 1
  local id = integer_text(last_id)
  meta_fields.pending.id, job_fields.pending[id .. ':d'] = id, new.definition
  return id
end

-- Adds a job, or replies with the id of the job of that type that already has its idempotency key.
function queue_changes.save(new)
  adds_jobs = true
  local key = new.key and 'key:' .. new.job_type .. '\0' .. new.key
  local existing_id = key and get_field(job_fields, key)
  if existing_id then return {'saved', {tonumber(existing_id)}} end

  local id, pending = add_definition(new), job_fields.pending
  if key then pending[key], pending[id .. ':k'] = id, key end
  if new.delay > 0 or new.keys.sequence then add_job(id, new) else add_ready_job(id, new) end
  return {'saved', {last_id}}
end

function queue_changes.move_schedule(change)
  if get_score(SCHEDULES, change.name) ~= change.at then return {'stale', {}} end
  scores[SCHEDULES][change.name] = integer_text(change.next_at)
end

function queue_changes.fire_schedule(change)
  local refusal = queue_changes.move_schedule(change)
  if refusal then return refusal end
  local reply = queue_changes.save(change.job)
  meta_fields.pending['fired:' .. change.name] = format('{"at":%d,"job_id":%d}', now, reply[2][1])
  return reply
end

function queue_changes.set_schedule(schedule)
  local name, field = schedule.name, 'schedule:' .. schedule.name
  if get_field(meta_fields, field) ~= schedule.definition then
    meta_fields.pending[field] = schedule.definition
    if get_score(SCHEDULES, name) ~= PAUSED_SCHEDULE then scores[SCHEDULES][name] = integer_text(schedule.next_at) end
  end
end

function queue_changes.remove_schedule(schedule)
  local name, pending = schedule.name, meta_fields.pending
  pending['schedule:' .. name], pending['fired:' .. name], scores[SCHEDULES][name] = false, false, false
end
