local call, format = redis.call, string.format

-- A script does not roll back, so this comes before any write.
local function check_stream(key)
  local kind = call('TYPE', key).ok
  if kind ~= 'stream' and kind ~= 'none' then error({err = 'ERR the key ' .. key .. ' holds a ' .. kind .. ', not a stream'}) end
end

local function now()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function append(key, packed)
  local origin, epoch, before, records = unpack(cmsgpack.unpack(packed))
  for i, record in ipairs(records) do
    call('XADD', key, '*', 'data', record, 'origin', origin, 'id', format('%s-%d', epoch, before + i))
  end
end

