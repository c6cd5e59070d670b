-- A *line* is a range of a sorted set from whose front jobs or groups are taken. Each member is the line's prefix, the
-- capital of a priority, a sortable number, and perhaps a key. A line merges the stored members, which it reads page by
-- page, with a heap of those that this script has added. A member is removed through `scores`, or by moving the line's
-- `taken_to` up to it: the stored members up to that one are removed as one range, before any other write to the set.

local lines = {}

-- Returns the line with this prefix. `on_page` may be set to a function that sees each page that is read.
local function get_line(key, prefix)
  local line = lines[prefix]
  if not line then
    line = {key = key, prefix = prefix, page = {}, at = 1, page_size = 2, has_more = true, heap = {}, added = {}}
    lines[prefix] = line
  end
  return line
end

-- Returns the line of a type's ready jobs that have no group.
local function ungrouped_line(job_type)
  return get_line(INDEX, job_type .. '\0')
end

-- Returns a member's priority, the digits of its number, and its key.
local function parse_member(line, member)
  local at = #line.prefix + 1
  local letter, length = byte(member, at, at + 1)
  local last_digit = at + 1 + length - 96
  return letter - 80, sub(member, at + 2, last_digit), sub(member, last_digit + 1)
end

-- Returns a number that sorts by the priority, and then by the digits.
local function rank_of(priority, digits)
  return priority * 2 ^ 48 + digits
end

local function line_member(line, priority, digits, key)
  return line.prefix .. priority_letter(priority) .. char(96 + #digits) .. digits .. (key or '')
end

-- Adds a member to the line, and returns it. The heap holds ranks, and `added` has the member of each.
local function add_to_line(line, priority, digits, key)
  local heap, rank, member = line.heap, rank_of(priority, digits), line_member(line, priority, digits, key)
  scores[line.key][member], line.added[rank] = '0', member
  local at = #heap + 1
  while at > 1 do
    local parent = (at - at % 2) / 2
    if heap[parent] <= rank then break end
    heap[at], at = heap[parent], parent
  end
  heap[at] = rank
  return member
end

local function pop_heap(heap)
  local rank, at = table.remove(heap), 1
  while heap[2 * at] do
    local child = 2 * at
    if heap[child + 1] and heap[child + 1] < heap[child] then child = child + 1 end
    if rank <= heap[child] then break end
    heap[at], at = heap[child], child
  end
  if heap[1] then heap[at] = rank end
end

local function read_next_page(line)
  local from = line.page[1] and '(' .. line.page[#line.page] or '[' .. line.prefix .. 'A'
  local to = '(' .. line.prefix .. 'a'
  local page = call('ZRANGEBYLEX', line.key, from, to, 'LIMIT', '0', integer_text(line.page_size))
  line.page, line.at, line.has_more, line.page_size = page, 1, #page == line.page_size, 2 * line.page_size
  if line.on_page then line.on_page(line, page) end
end

-- Returns the first member of the line, or nil if the line is empty.
local function first_in_line(line)
  local pending, heap, stored = scores[line.key], line.heap, line.page[line.at]
  while stored and pending[stored] == false or not stored and line.has_more do
    if stored then line.at = line.at + 1 else read_next_page(line) end
    stored = line.page[line.at]
  end
  while heap[1] and pending[line.added[heap[1]]] == false do pop_heap(heap) end
  if not heap[1] or stored and rank_of(parse_member(line, stored)) < heap[1] then return stored end
  return line.added[heap[1]]
end

-- Removes the first member of a line that is not empty, and returns it.
local function take_from_line(line)
  local member, pending = first_in_line(line), scores[line.key]
  if pending[member] then pending[member] = false else line.at, line.taken_to = line.at + 1, member end
  return member
end

local function remove_taken_members()
  for prefix, line in pairs(lines) do
    if line.taken_to then call('ZREMRANGEBYLEX', line.key, '[' .. prefix .. 'A', '[' .. line.taken_to) end
  end
end
