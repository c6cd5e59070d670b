-- The start and the end of both scripts that write. A script does not roll back, so each only reads until it knows all
-- that it will write.
--
-- ARGV holds the sender, the request's number, the changes as MessagePack, the time in milliseconds (empty for the
-- server's own), and the further fields of META that the script will need.
-- The scripts return the last event before the write, the replies as MessagePack, and the definitions of claimed jobs.
-- A reply is its name, some numbers and perhaps some texts; `RawReply` says what they mean.

-- For how many milliseconds the store remembers a sender's last request.
local SENDER_MEMORY = 7 * 86400000
local sender, request = 'sender:' .. ARGV[1], tonumber(ARGV[2])

local meta = call('HMGET', META, 'version', 'id', 'event', 'work_time', sender, unpack(ARGV, 5))
local version = tonumber(meta[1]) or 0
if version > VERSION then return redis.error_reply('ERR the store now has format ' .. meta[1]) end
local last_event, last_request = tonumber(meta[3]) or 0, meta[5]

-- Runs a command with any number of arguments, in several calls, because Lua's stack takes only some thousands. If
-- `replies` is given, the replies are gathered in it and returned.
local function call_in_chunks(command, key, arguments, replies)
  for first = 1, #arguments, 4000 do
    local reply = call(command, key, unpack(arguments, first, math.min(first + 3999, #arguments)))
    for i = 1, replies and #reply or 0 do replies[first + i - 1] = reply[i] end
  end
  return replies
end

-- A resent request gets the replies that were kept for it, and changes nothing.
if last_request then
  local number, _, event, replies = unpack_value(last_request)
  if number > request then return redis.error_reply('ERR this request was overtaken') end
  if number == request then
    local fields = {}
    for _, reply in ipairs(unpack_value(replies)) do
      for i = 2, reply[1] == 'claimed' and #reply[2] or 0, 3 do fields[#fields + 1] = format('%d:d', reply[2][i]) end
    end
    return {event, replies, call_in_chunks('HMGET', JOBS, fields, {})}
  end
end

local now = tonumber(ARGV[4])
if not now then
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end
local changes, replies, events = unpack_value(ARGV[3]), {}, {}

-- Creates each key with its placeholder.
local function create_keys()
  call('HSET', JOBS, '', '')
  for _, key in ipairs({INDEX, PAUSED}) do call('ZADD', key, 0, '') end
  for _, key in ipairs({DUE, SCHEDULES, SENDERS}) do call('ZADD', key, '+inf', '') end
  if call('EXISTS', EVENTS) == 0 then call('XADD', EVENTS, 'MAXLEN', 0, '0-1', 'entry', '') end
end

-- Writes these fields of META, keeps the replies for a resend, and logs the events. It returns the packed replies.
local function commit_request(fields)
  local packed, last = pack(replies), last_event + #events
  local count = #fields
  fields[count + 1], fields[count + 2] = sender, pack(request, now, last_event, packed)
  if events[1] then fields[count + 3], fields[count + 4] = 'event', format('%d', last) end
  call_in_chunks('HSET', META, fields)
  if version < VERSION then
    call('HSET', META, 'version', VERSION)
    create_keys()
  end
  if not last_request then call('ZADD', SENDERS, format('%d', now + SENDER_MEMORY), sender) end
  if events[1] then
    local oldest = format('%d', math.max(0, last - KEPT_EVENTS))
    call('XADD', EVENTS, 'MINID', oldest, format('%d', last), 'entry', pack({last, now, events}))
  end
  return packed
end

