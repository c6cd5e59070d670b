-- Returns how many entries the stream KEYS[1] has ever had, how many it has, the ids of its first and of the last that XDEL
-- took, and its writers' notes from KEYS[2].
local function extent()
  check_stream(KEYS[1])
  local info = {['entries-added'] = 0, length = 0, ['recorded-first-entry-id'] = '0-0', ['max-deleted-entry-id'] = '0-0'}
  if call('EXISTS', KEYS[1]) == 1 then
    local fields = call('XINFO', 'STREAM', KEYS[1])
    info = {}
    for i = 1, #fields, 2 do info[fields[i]] = fields[i + 1] end
  end
  if not info['entries-added'] then error({err = 'ERR reading a stream needs Redis 7, which tells what was trimmed'}) end
  return {info['entries-added'], info.length, {info['recorded-first-entry-id'], info['max-deleted-entry-id']}, call('HGETALL', KEYS[2])}
end

