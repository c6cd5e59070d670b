-- Counts the jobs that have started within the period of a rate limit, as `machine/rate.rs` does. `starts` is a list of
-- pairs, oldest first. Each is a time, and the number of jobs that count as started then.

local rate_window = {}

local function start_counts(start, rate)
  return math.abs(start[1] - now) < rate.period
end

-- Returns how many more jobs may start now.
function rate_window.room(starts, rate)
  local room = rate.count
  for _, start in ipairs(starts) do
    if start_counts(start, rate) then room = room - start[2] end
  end
  return math.max(0, room)
end

-- Returns when fewer than `count` starts will count, or nil if that is so now.
function rate_window.falls_below_at(starts, rate, count)
  local newer = 0
  for i = #starts, 1, -1 do
    if start_counts(starts[i], rate) then
      newer = newer + starts[i][2]
      if newer >= count then return starts[i][1] + rate.period end
    end
  end
  return nil
end

-- Returns the starts that still count, with this many more jobs that start now.
function rate_window.record(starts, rate, jobs)
  local kept, slice = {}, math.ceil(rate.period / RATE_SLICES)
  for _, start in ipairs(starts) do
    if start_counts(start, rate) then kept[#kept + 1] = start end
  end
  local last = kept[#kept]
  if last and math.floor(last[1] / slice) >= math.floor(now / slice) then
    kept[#kept] = {math.max(now, last[1]), last[2] + jobs}
  else
    kept[#kept + 1] = {now, jobs}
  end
  return kept
end
