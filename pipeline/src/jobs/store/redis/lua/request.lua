-- The start of the general script that writes, which recognizes a resent request.
--
-- ARGV holds the sender's field of META, the request's number, the changes as MessagePack, and the time. The script
-- returns the last event before the write, the replies as MessagePack, and the definitions of the claimed jobs.
-- `reply.rs` has the form of the replies.

-- For how many milliseconds the store remembers a sender's last request.
local SENDER_MEMORY = 7 * 86400000
local sender, request = ARGV[1], tonumber(ARGV[2])
local last_request = call('HGET', META, sender)

-- Runs a command with any number of arguments, in several calls, because Lua's stack takes only some thousands.
local function call_in_chunks(command, key, arguments)
  for first = 1, #arguments, 4000 do
    call(command, key, unpack(arguments, first, math.min(first + 3999, #arguments)))
  end
end

-- Reads any number of stored fields of JOBS.
local function read_job_fields(fields)
  local values = fields[1] and call('HMGET', JOBS, unpack(fields, 1, math.min(4000, #fields))) or {}
  for first = 4001, #fields, 4000 do
    local more = call('HMGET', JOBS, unpack(fields, first, math.min(first + 3999, #fields)))
    for i = 1, #more do values[first + i - 1] = more[i] end
  end
  return values
end

-- A resent request gets the replies that were kept for it, and changes nothing.
if last_request then
  local number, _, event, replies = unpack_value(last_request)
  if number > request then return redis.error_reply('ERR this request was overtaken') end
  if number == request then
    -- `save_one.lua` keeps only the job's id.
    if type(replies) == 'number' then replies = pack({{0, {'saved', {replies}}}}) end
    local fields = {}
    for _, numbered in ipairs(unpack_value(replies)) do
      local reply = numbered[2]
      if reply[1] == 'claimed' then
        for id in string.gmatch(reply[3][1], '%d+') do fields[#fields + 1] = id .. ':d' end
      end
    end
    return {event, replies, read_job_fields(fields)}
  end
end

local now = current_time(ARGV[4])

-- The function for each change, by its `op`. It returns the change's reply, or nothing for `ChangeReply::Done`. Those
-- in `job_changes` also take the job, which has passed the change's guard.
local queue_changes, job_changes = {}, {}
-- The replies so far, each with the index of its change, and the index of the next change.
local replies, change_index = {}, 0
-- The fields of JOBS that hold the definitions of the claimed jobs.
local definition_fields = {}

local function add_reply(reply)
  if reply then replies[#replies + 1] = {change_index, reply} end
  change_index = change_index + 1
end
