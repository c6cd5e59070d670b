-- Loads and writes one partition's checkpoint. This follows `redis_state/prelude.lua`, which describes the keys.

-- Returns the next cursor and about `limit` bytes of the checkpoint's fields, or false if the token is outdated.
function commands.load(partition, token, cursor, limit)
  if call('HGET', TOKENS, partition) ~= token then return false end
  local fields, room = {}, tonumber(limit)
  repeat
    local found
    cursor, found = unpack(call('HSCAN', STATE, cursor, 'COUNT', 2))
    for _, text in ipairs(found) do
      fields[#fields + 1] = text
      room = room - #text - OVERHEAD
    end
  until cursor == '0' or room <= 0
  return {cursor, fields}
end

-- Changes the checkpoint's fields and appends to streams, all at once. After the named arguments come the entries for each
-- further key, then `set_count` fields with their values, and then the fields to delete.
--
-- A write that is sent again has no second effect. One whose number skips another means that Redis has lost writes.
function commands.write(partition, token, number, set_count)
  local last = tonumber(call('HGET', COMMITS, partition) or 0)
  if call('HGET', TOKENS, partition) ~= token or tonumber(number) > last + 1 then return 0 end
  if tonumber(number) <= last then return 1 end
  if call('HGET', OWNERS, partition) ~= member then return 0 end
  -- The prelude names the first 7 keys. Any further keys are the streams to append to.
  for i = 8, #KEYS do check_stream(KEYS[i]) end
  call('HLEN', STATE)

  -- A write that only deletes may be the one that makes room.
  if #KEYS == 7 and set_count == '0' then allow_when_out_of_memory() end
  call('HSET', COMMITS, partition, number)
  if version ~= VERSION then call('HSET', META, 'version', VERSION) end
  for i = 8, #KEYS do append(KEYS[i], ARGV[i - 1]) end
  local first_set = #KEYS
  local first_deleted = first_set + 2 * set_count
  for i = first_set, first_deleted - 1, 2 do call('HSET', STATE, ARGV[i], ARGV[i + 1]) end
  for i = first_deleted, #ARGV do call('HDEL', STATE, ARGV[i]) end
  return 1
end

return commands[ARGV[1]](ARGV[3], ARGV[4], ARGV[5], ARGV[6])
