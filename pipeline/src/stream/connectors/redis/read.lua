-- Reads the entries of the stream KEYS[1] after the id ARGV[1]: at most ARGV[2] of them, and at most ARGV[3] bytes unless the
-- first alone has more. Each counts for ARGV[4] bytes more than it has. The reply also has the stream's counts and ids at this instant,
-- since trimming in between could hide a gap.
local after, most, room, overhead = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

-- Redis cannot tell an entry's size without reading it, so the script reads only a few entries at a time.
local LARGEST_PAGE = 32

-- Returns how many entries the stream has ever had, how many it has, and the ids of its first and of the last that XDEL took.
local function stream_info()
  check_stream(KEYS[1])
  if call('EXISTS', KEYS[1]) == 0 then return {0, 0, {'0-0', '0-0'}} end
  local fields, info = call('XINFO', 'STREAM', KEYS[1]), {}
  for i = 1, #fields, 2 do info[fields[i]] = fields[i + 1] end
  if not info['entries-added'] then error({err = 'ERR reading a stream needs Redis 7, which tells what was trimmed'}) end
  return {info['entries-added'], info.length, {info['recorded-first-entry-id'], info['max-deleted-entry-id']}}
end

-- Returns pages of entries as MessagePack, and 1 if the stream has no more. Packing a page measures it without a loop in Lua,
-- and leaves Redis one string to send instead of a table for each entry.
local function read()
  local pages, largest, page_size = {}, 0, math.min(most, 1)
  while page_size > 0 do
    local page = call('XRANGE', KEYS[1], '(' .. after, '+', 'COUNT', page_size)
    if #page == 0 then return pages, 1 end
    local packed = cmsgpack.pack(page)
    local size = #packed + overhead * #page
    if size > room and #pages > 0 then return pages, 0 end
    pages[#pages + 1] = packed
    if #page < page_size then return pages, 1 end
    after, most, room = page[#page][1], most - #page, room - size
    largest = math.max(largest, size / #page)
    page_size = math.min(math.floor(room / largest), most, LARGEST_PAGE)
  end
  return pages, 0
end

return {stream_info(), read()}
