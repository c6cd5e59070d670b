-- Trims the stream KEYS[1] up to the least position in the hash of its readers, KEYS[2]. ARGV[1] is about the most
-- entries to remove. The further arguments name the readers that must have recorded a position with a state.
--
-- Returns how many entries were removed, how many are left, and the slowest reader with its position. A reader that is
-- missing has an empty position.
local positions, has_state = reader_positions(KEYS[2])

-- Whether a reader has this name, or belongs to the workflow of this name.
local function has_recorded(name)
  for reader in pairs(positions) do
    if has_state[reader] and (reader == name or string.sub(reader, 1, #name + 1) == name .. '/') then return true end
  end
  return false
end

-- Pads an id, so that ids sort as text. The parts of an id may be too large for Lua's numbers.
local function sortable(id)
  local time, sequence = string.match(id, '(%d+)%-(%d+)')
  return string.rep('0', 20 - #time) .. time .. string.rep('0', 20 - #sequence) .. sequence
end

for i = 2, #ARGV do
  if not has_recorded(ARGV[i]) then return {0, call('XLEN', KEYS[1]), ARGV[i], ''} end
end
local slowest
for reader, id in pairs(positions) do
  if not slowest or sortable(id) < sortable(positions[slowest]) then slowest = reader end
end

-- Only approximate trimming takes a limit. If that stops well short of it, at most one node of the stream is left to
-- remove.
local position = positions[slowest]
local removed = call('XTRIM', KEYS[1], 'MINID', '~', position, 'LIMIT', ARGV[1])
if removed < ARGV[1] / 2 then removed = removed + call('XTRIM', KEYS[1], 'MINID', position) end
return {removed, call('XLEN', KEYS[1]), slowest, position}
