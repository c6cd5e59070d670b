-- Reads the entries of the stream KEYS[1] after the id ARGV[1]: at most ARGV[2] of them, and at most ARGV[3] bytes unless the
-- first alone has more. Each counts for ARGV[4] bytes more than it has. The reply also has the stream's extent at this instant,
-- since trimming in between could hide a gap.
local after, most, room, overhead = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

-- Redis cannot tell an entry's size without reading it, so the script reads only a few entries at a time.
local LARGEST_PAGE = 32

-- Returns how many entries the stream has ever had, how many it has, and the ids of its first and of the last that XDEL took.
local function extent()
  check_stream(KEYS[1])
  if call('EXISTS', KEYS[1]) == 0 then return {0, 0, {'0-0', '0-0'}} end
  local fields, info = call('XINFO', 'STREAM', KEYS[1]), {}
  for i = 1, #fields, 2 do info[fields[i]] = fields[i + 1] end
  if not info['entries-added'] then error({err = 'ERR reading a stream needs Redis 7, which tells what was trimmed'}) end
  return {info['entries-added'], info.length, {info['recorded-first-entry-id'], info['max-deleted-entry-id']}}
end

local function size_of(entry)
  local size, fields = overhead, entry[2]
  for i = 1, #fields do size = size + #fields[i] end
  return size
end

-- Returns the entries, and 1 if the stream has no more.
local function read()
  local entries, count, largest, page_size = {}, 0, 0, math.min(most, 1)
  while page_size > 0 do
    local page = call('XRANGE', KEYS[1], '(' .. after, '+', 'COUNT', page_size)
    for i = 1, #page do
      local size = size_of(page[i])
      if size > room and count > 0 then return entries, 0 end
      if size > largest then largest = size end
      count, room = count + 1, room - size
      entries[count] = page[i]
    end
    if #page < page_size then return entries, 1 end
    after = entries[count][1]
    page_size = math.min(math.floor(room / largest), most - count, LARGEST_PAGE)
  end
  return entries, 0
end

return {extent(), read()}
