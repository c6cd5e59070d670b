-- The keys and what they hold. All keys are declared, so jobs are fields and members of fixed keys.
--
-- A node that is handing its hash slot over refuses any key that does not exist. So no key is ever empty: JOBS and each
-- sorted set keep a placeholder whose name is empty. Where scores are times, its score is infinite.

-- A hash with the fields version, id, event, work_time, gaps, claims, type:TYPE, consumer:TYPE, hungry:TYPE,
-- schedule:NAME, fired:NAME, history:SLOT, sender:ID, worker:ID and refile_from.
local META = KEYS[1]
-- A hash. ID is a job's status, ID:d its definition, ID:r its result, ID:e its error, and ID:N line N of its log.
-- ID:uN is the name of the job's Nth entry, and ID:u:NAME that entry's value.
-- key:TYPE\0KEY is the id that has an idempotency key, and ID:k is that field's name.
-- debounce:TYPE\0KEY is the id that has a debounce key, and sequence:TYPE\0KEY is the last id of a sequence.
-- group:TYPE\0KEY is a group.
local JOBS = KEYS[2]
-- Each job that is not in a recent claim, sorted by the text that `index_member` gives it.
local INDEX = KEYS[3]
-- A stream with an entry for each write that has events. Its id is the number of the last.
local EVENTS = KEYS[4]
-- Jobs and groups by their due_at, schedules by their next time, and fields of META by when they may be forgotten.
local DUE, DUE_GROUPS, SCHEDULES, EXPIRIES = KEYS[5], KEYS[6], KEYS[7], KEYS[8]
-- The paused types, the lines of `groups.lua`, and the ids of the workers, each sorted by its text.
local PAUSED, GROUPS, WORKERS = KEYS[9], KEYS[10], KEYS[11]

local call, pack, unpack_value = redis.call, cmsgpack.pack, cmsgpack.unpack
local format, char, byte, sub = string.format, string.char, string.byte, string.sub

-- Formats an integer. Lua's own conversion is slow, and loses digits. The scripts handle ids in this form.
local function integer_text(number)
  return format('%d', number)
end

-- Puts a letter for their length before the digits, so that such texts sort as their numbers do.
local function sortable(digits)
  return char(96 + #digits) .. digits
end

-- Returns the capital that stands for a priority. These sort as the priorities do.
local function priority_letter(priority)
  return char(80 + priority)
end

-- A member of INDEX is a prefix and a sortable id. The prefix is the type, a zero byte, and the letter of the job's
-- substate or else of its state. A ready job without a group has the capital of its priority instead, so a type's
-- capital ranges together are in the order of claiming. Version 1 had no substates.
local STATE_LETTERS = {inactive = 'i', delayed = 'd', active = 'a', complete = 'c', failed = 'f'}
local SUBSTATE_LETTERS = {
  scheduled = 'd', retrying = 'r', waiting = 'w', stuck = 's', errored = 'f', holds_sequence = 'h', cancelled = 'x',
}

local function index_member(job_type, letter, id)
  return job_type .. '\0' .. letter .. char(96 + #id) .. id
end

-- Compares two texts byte by byte, as Redis does. Lua's own comparison follows the server's locale.
local function sorts_before(left, right)
  for at = 1, math.min(#left, #right) do
    local difference = byte(left, at) - byte(right, at)
    if difference ~= 0 then return difference < 0 end
  end
  return #left < #right
end

-- Counts an item of the reply if it fits in TRANSFER_BYTES, and says whether it did. The first item always fits.
local reply_bytes = 0
local function fits_in_reply(bytes)
  if reply_bytes > 0 and reply_bytes + bytes > TRANSFER_BYTES then return false end
  reply_bytes = reply_bytes + bytes
  return true
end

-- Returns the time in milliseconds, which is the server's own if the argument is empty.
local function current_time(argument)
  if argument ~= '' then return tonumber(argument) end
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local meta = call('HMGET', META, 'version', 'id', 'event', 'work_time', 'claims', 'gaps')
local version = tonumber(meta[1]) or 0
if version > VERSION then return redis.error_reply('ERR ' .. NEWER_FORMAT .. meta[1]) end
local last_id, last_event, work_time = tonumber(meta[2]) or 0, tonumber(meta[3]) or 0, tonumber(meta[4]) or 0
local stored_claims, stored_gaps = meta[5], meta[6]
