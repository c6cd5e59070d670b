-- The layout, which both scripts start with. Every key is declared, so jobs are fields of fixed keys.

-- A hash: version, id, event, work_time,  schedule:NAME, sender:ID.
local META = KEYS[1]
-- A hash: ID is a job's status; ID:d its definition, ID:r its result, ID:e its error, ID:N line N of its log;
-- key:TYPE\0KEY is the id that has an idempotency key, and ID:k that field's name.
local JOBS = KEYS[2]
-- Sorted by their text: TYPE\0 PRIORITY ID of inactive jobs, and TYPE\0 STATE ID of all.
local READY, BY_TYPE = KEYS[3], KEYS[4]
-- Ids by their due_at, and by themselves.
local DUE, ALL = KEYS[5], KEYS[6]
-- Schedules by their next time, and senders by when they may be forgotten.
local SCHEDULES, SENDERS = KEYS[7], KEYS[8]
-- A stream with an entry for each write, whose id is the number of its last event.
local EVENTS = KEYS[9]
-- Ids by themselves.
local BY_STATE = {inactive = KEYS[10], delayed = KEYS[11], active = KEYS[12], complete = KEYS[13], failed = KEYS[14]}
-- The types that are paused.
local PAUSED = KEYS[15]

-- A status is a MessagePack array with the fields of `Status`.
local TYPE, STATE, PRIORITY, ATTEMPTS, LOST, PROGRESS, TOKEN, DUE_AT, LINES = 1, 2, 3, 4, 5, 6, 7, 8, 9
local DURATION, CREATED_AT, PROMOTE_AT, STARTED_AT, UPDATED_AT, FAILED_AT = 10, 11, 12, 13, 14, 15

local call, pack, unpack_value, format = redis.call, cmsgpack.pack, cmsgpack.unpack, string.format

-- Lua's own conversion of a number is slow, and loses digits.
local function text(number)
  return format('%d', number)
end

-- What the members of BY_TYPE for that type and state start with. The states differ in their first letter.
local function type_prefix(job_type, state)
  return job_type .. '\0' .. state:sub(1, 1)
end

-- An id that sorts as text: a letter for its length, and its digits.
local function sortable(id)
  return string.char(96 + #id) .. id
end

