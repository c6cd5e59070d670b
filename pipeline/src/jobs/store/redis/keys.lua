-- The layout, which every script starts with. All keys are declared, so jobs are fields of fixed keys.
--
-- A node that is handing its hash slot over refuses any key that does not exist. So no key is ever empty: JOBS and each
-- sorted set keep a placeholder whose name is empty. Where scores are times, its score is infinite.

-- A hash: version, id, event, work_time, gaps, consumer:TYPE, schedule:NAME, sender:ID, and
-- hungry:TYPE while a worker waits for that type.
local META = KEYS[1]
-- A hash: ID is a job's status; ID:d its definition, ID:r its result, ID:e its error, ID:N line N of its log;
-- ID:uN is the key of the Nth call that the job has undone, and ID:u:CALL how often it has undone that call;
-- key:TYPE\0KEY is the id that has an idempotency key, and ID:k that field's name.
local JOBS = KEYS[2]
-- Every job once, sorted by the text that `index_member` gives it.
local INDEX = KEYS[3]
-- Ids by their due_at, schedules by their next time, and senders by when they may be forgotten.
local DUE, SCHEDULES, SENDERS = KEYS[4], KEYS[5], KEYS[6]
-- A sorted set of types.
local PAUSED = KEYS[7]
-- A stream with an entry for each write that has events. Its id is the number of the last.
local EVENTS = KEYS[8]

-- A status is a MessagePack array with the fields of `JobStatus`.
local TYPE, STATE, PRIORITY, ATTEMPTS, LOST_COUNT, PROGRESS, TOKEN, DUE_AT, LINES = 1, 2, 3, 4, 5, 6, 7, 8, 9
local DURATION, CREATED_AT, PROMOTE_AT, STARTED_AT, UPDATED_AT, FAILED_AT = 10, 11, 12, 13, 14, 15
local BYTES, GRACE, IS_ALONE, IS_CANCELLED = 16, 17, 18, 19
-- Only a job that has undone calls has this further field, which is their number. It never leaves the scripts.
local UNDONE_CALLS = 20

local call, pack, unpack_value, format, char = redis.call, cmsgpack.pack, cmsgpack.unpack, string.format, string.char

-- Unpacks a job's status. A status that version 1 wrote ends with FAILED_AT, and gets the later fields here, so that a
-- store is migrated job by job as it is used.
local function unpack_status(id, packed)
  local job = unpack_value(packed)
  if not job[BYTES] then
    job[BYTES], job[GRACE], job[IS_ALONE] = call('HSTRLEN', JOBS, id .. ':d'), 0, false
    job[IS_CANCELLED] = job[STATE] == 'failed' and call('HGET', JOBS, id .. ':e') == 'cancelled'
  end
  return job
end

-- Counts an item of the reply if it fits in TRANSFER_BYTES, and says whether it did. The first item always fits.
local reply_bytes = 0
local function fits_in_reply(bytes)
  if reply_bytes > 0 and reply_bytes + bytes > TRANSFER_BYTES then return false end
  reply_bytes = reply_bytes + bytes
  return true
end

-- A member of INDEX is a prefix, a letter for the length of the job's id, and the id. The prefix is the type, a zero
-- byte, and the letter for the job's state. An inactive job has a capital instead, which stands for its priority. So
-- the range of members with one prefix is in the order of ids, and a type's capital ranges together are in the order of
-- claiming.
local STATE_LETTERS = {delayed = 'd', active = 'a', complete = 'c', failed = 'f'}

local function index_member(id, job)
  return job[TYPE] .. '\0' .. (STATE_LETTERS[job[STATE]] or char(80 + job[PRIORITY])) .. char(96 + #id) .. id
end

