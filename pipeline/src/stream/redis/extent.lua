-- How many entries a stream has ever had, how many it has, its first and the last that XDEL took, and its writers' notes.
check_stream(KEYS[1])
local info = {['entries-added'] = 0, length = 0, ['recorded-first-entry-id'] = '0-0', ['max-deleted-entry-id'] = '0-0'}
if call('EXISTS', KEYS[1]) == 1 then
  local fields = call('XINFO', 'STREAM', KEYS[1])
  info = {}
  for i = 1, #fields, 2 do info[fields[i]] = fields[i + 1] end
end
if not info['entries-added'] then return redis.error_reply('ERR reading a stream needs Redis 7, which tells what was trimmed') end
return {info['entries-added'], info.length, {info['recorded-first-entry-id'], info['max-deleted-entry-id']}, call('HGETALL', KEYS[2])}
