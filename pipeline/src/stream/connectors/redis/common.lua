-- Functions that come before each script of the stream engine.
local call, format = redis.call, string.format

-- Fails if the key holds something other than a stream. A script does not roll back, so call this before any write.
local function check_stream(key)
  local kind = call('TYPE', key).ok
  if kind ~= 'stream' and kind ~= 'none' then error({err = 'ERR the key ' .. key .. ' holds a ' .. kind .. ', not a stream'}) end
end

-- Returns the server's time in milliseconds since 1970.
local function now()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Adds records to a stream, each with its writer and its number. `EntryChunk::packed` makes the argument.
local function append(key, packed)
  local origin, epoch, before, records = unpack(cmsgpack.unpack(packed))
  for i, record in ipairs(records) do
    call('XADD', key, '*', 'data', record, 'origin', origin, 'id', format('%s-%d', epoch, before + i))
  end
end

