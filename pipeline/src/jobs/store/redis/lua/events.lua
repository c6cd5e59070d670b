-- The events of this write. Consecutive events that differ only in their ids are stored once, with a list of the ids.

local event_runs, event_count = {}, 0
-- How many of the events end an attempt, by their kind.
local endings = {complete = 0, failed = 0, failed_attempt = 0}
-- The hints that have been logged, by their kind and type.
local hints = {}

local function emit(kind, id, job_type, detail)
  local run = event_runs[#event_runs]
  detail = detail or ''
  if run and run[1] == kind and run[3] == job_type and run[4] == detail then
    local ids = run[2]
    ids[#ids + 1] = id
  else
    event_runs[#event_runs + 1] = {kind, {id}, job_type, detail}
  end
  event_count, endings[kind] = event_count + 1, endings[kind] and endings[kind] + 1
end

-- Logs an event for each of `count` ids, which have spaces between them.
local function emit_many(kind, ids, count, job_type)
  emit(kind, ids, job_type)
  event_count, endings[kind] = event_count + count - 1, endings[kind] and endings[kind] + count - 1
end

-- Logs a hint, once for each type.
local function hint(kind, job_type)
  if not hints[kind .. job_type] then
    hints[kind .. job_type] = true
    emit(kind, '0', job_type)
  end
end

-- Logs the hint for a new job, but only if somebody waits for its type, so that most saves log nothing. The field
-- hungry:TYPE says so. A claim that runs out sets it until the next hint, and a reader sets it to `reader` for good.
local function announce_new_job(job_type)
  local field = 'hungry:' .. job_type
  local hungry = get_field(meta_fields, field)
  if hungry then hint('ready', job_type) end
  if hungry and hungry ~= 'reader' then meta_fields.pending[field] = false end
end

function queue_changes.log_error(change)
  emit('error', '0', change.job_type, change.message)
end

-- Adds the attempts that have ended to the present minute of the history, which replaces that of the day before.
local function write_history()
  local complete, failed = endings.complete, endings.failed + endings.failed_attempt
  if complete + failed == 0 then return end
  local start = now - now % 60000
  local field = 'history:' .. integer_text(start / 60000 % HISTORY_MINUTES)
  local stored = get_field(meta_fields, field)
  local minute = stored and unpack_value(stored)
  if not minute or minute[1] ~= start then minute = {start, 0, 0} end
  meta_fields.pending[field] = pack({start, minute[2] + complete, minute[3] + failed})
end
