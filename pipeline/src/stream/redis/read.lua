-- Reads the entries of the stream KEYS[1] after the id ARGV[1]: at most ARGV[2] of them, and at most ARGV[3] bytes unless the
-- first alone has more. Each counts for ARGV[4] bytes more than it has. The reply also has the stream's extent at this instant,
-- since trimming in between could hide a gap.
local after, most, room, overhead = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

-- Redis cannot tell an entry's size without reading it, so the script reads only a few entries at a time.
local LARGEST_PAGE = 32

local function size_of(entry)
  local size, fields = overhead, entry[2]
  for i = 1, #fields do size = size + #fields[i] end
  return size
end

-- Returns the entries, and 1 if the stream has no more.
local function read()
  local entries, count, largest, page_size = {}, 0, 0, 1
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
