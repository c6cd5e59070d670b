-- Records the position ARGV[2] of the reader ARGV[1] in the hash KEYS[1]. An empty position removes the reader. If
-- ARGV[3] is not 0, the record counts only for that many milliseconds.
local reader, position, lifetime = ARGV[1], ARGV[2], tonumber(ARGV[3])
if lifetime > 0 and position ~= '' then position = format('%s %d', position, now() + lifetime) end
if reader_positions(KEYS[1])[reader] == position then return end

-- A full Redis accepts a deletion, and then the rest of the script. That lets a reader make room.
call('HDEL', KEYS[1], reader)
if position ~= '' then call('HSET', KEYS[1], reader, position) end
