-- The turns of a type's groups, by the rules of `machine/groups.rs`. A group's name is its type, a zero byte and its
-- key. GROUPS has three kinds of members, whose first bytes no type can start with:
-- - \1TYPE\0 is the prefix of the line of the groups that have a turn, by the priority of their first job and the turn.
-- - \2NAME\0 is the prefix of the line of a group's ready jobs, except the first few, which are in its record.
-- - \3NAME is a parked group.

-- A group's record lists the jobs behind its first in a text of about BEHIND_BYTES at most. Each entry is the capital
-- of a priority and a sortable id, as in a line. An empty text is refilled with up to REFILL_JOBS from the line.
local BEHIND_BYTES, REFILL_JOBS = 160, 16

-- The working copies of the groups by their fields of JOBS, and the groups to write by their names.
local groups, changed_groups = {}, {}

local function turn_line(job_type)
  return get_line(GROUPS, '\1' .. job_type .. '\0')
end

local function waiting_line(group)
  return get_line(GROUPS, '\2' .. group.name .. '\0')
end

-- Returns the working copy of a group. `first` and `priority` are those of its first ready job, `behind` lists the next
-- ones, and `waiting` counts the rest, which are in its line. `active` counts its active jobs that are not in recent
-- claims. `member` is its turn or its parked member in GROUPS.
local function get_group(job_type, key)
  local field = 'group:' .. job_type .. '\0' .. key
  local group = groups[field]
  if not group then
    local packed, name = get_field(job_fields, field), sub(field, #'group:' + 1)
    local fields = packed and unpack_value(packed) or {false, 0, '', 0, 0}
    local first, priority, turn, due_at = fields[1], fields[2], fields[5], fields[7] or 0
    group = {
      job_type = job_type, key = key, name = name, field = field, first = first, priority = priority,
      behind = fields[3], waiting = fields[4], turn = turn, active = fields[6] or 0, due_at = due_at,
      starts = fields[8], filed_due_at = due_at,
      member = turn > 0 and line_member(turn_line(job_type), priority, integer_text(turn), key)
        or first and '\3' .. name,
    }
    groups[field] = group
  end
  return group
end

-- Writes the changed groups. A *simple* record ends after the turn, because the later fields have their defaults.
-- `serve_run` in `claim.lua` reads and writes such records too.
local function write_groups()
  for _, group in pairs(changed_groups) do
    local fields = {group.first, group.priority, group.behind, group.waiting, group.turn}
    if group.active > 0 or group.due_at > 0 or group.starts then
      fields[6], fields[7], fields[8] = group.active, group.due_at, group.starts
    end
    job_fields.pending[group.field] = (group.first or group.due_at > 0 or group.active > 0) and pack(fields)
  end
end

-- Files a group whose turn, first job or due_at has changed. One without a ready job keeps its starts only while they
-- count against the rate limit.
local function put_group(group)
  local job_type, members = get_type(group.job_type), scores[GROUPS]
  if not group.first then
    local rate = job_type.limits.group_rate
    group.turn, group.due_at = 0, rate and group.starts and rate_window.falls_below_at(group.starts, rate, 1) or 0
    if group.due_at == 0 then group.starts = nil end
  end
  if group.member then
    members[group.member] = false
    if byte(group.member) == 1 then job_type.groups_in_line = job_type.groups_in_line - 1 end
  end
  if group.turn > 0 then
    group.member = add_to_line(turn_line(group.job_type), group.priority, integer_text(group.turn), group.key)
    job_type.groups_in_line = job_type.groups_in_line + 1
  else
    group.member = group.first and '\3' .. group.name
    if group.member then members[group.member] = '0' end
  end
  if group.due_at ~= group.filed_due_at then
    scores[DUE_GROUPS][group.name], group.filed_due_at = group.due_at > 0 and integer_text(group.due_at), group.due_at
  end
  changed_groups[group.name] = group
end

-- Sends a group to the end of the line.
local function give_turn(group)
  local job_type = get_type(group.job_type)
  job_type.last_turn = job_type.last_turn + 1
  group.turn, group.due_at = job_type.last_turn, 0
end

-- Returns the id and the priority of the first job in a text of jobs, and the rest of the text.
local function split_first_job(text)
  local letter, length = byte(text, 1, 2)
  local last_digit = 2 + length - 96
  return sub(text, 3, last_digit), letter - 80, sub(text, last_digit + 1)
end

-- Returns the id and the priority of the last job in a text of jobs, and the rest of the text.
local function split_last_job(text)
  -- An id has at most 15 digits, so the search can start near the end.
  local at, id = string.match(text, '()[A-Z][a-z](%d+)$', -17)
  return id, byte(text, at) - 80, sub(text, 1, at - 1)
end

-- Replaces a group's first job with the next, if there is one.
local function advance_group(group)
  if group.behind == '' and group.waiting > 0 then
    local line, entries = waiting_line(group), {}
    line.page_size = REFILL_JOBS
    for i = 1, math.min(group.waiting, REFILL_JOBS) do entries[i] = sub(take_from_line(line), #line.prefix + 1) end
    group.behind, group.waiting = table.concat(entries), group.waiting - #entries
  end
  if group.behind == '' then
    group.first = false
  else
    group.first, group.priority, group.behind = split_first_job(group.behind)
  end
end

-- Removes a ready job that is not its group's first.
local function remove_behind(group, id, priority)
  local first, last = string.find(group.behind, priority_letter(priority) .. sortable(id), 1, true)
  if first then
    group.behind = sub(group.behind, 1, first - 1) .. sub(group.behind, last + 1)
  else
    scores[GROUPS][line_member(waiting_line(group), priority, id)], group.waiting = false, group.waiting - 1
  end
end

-- Adds a ready job that comes after its group's first. The jobs in `behind` always come before those in the line.
local function add_behind(group, id, priority)
  local before, rank = group.behind, rank_of(priority, id)
  while before ~= '' do
    local last_id, last_priority, rest = split_last_job(before)
    if rank_of(last_priority, last_id) < rank then break end
    before = rest
  end
  if group.waiting == 0 or before ~= group.behind then
    group.behind = before .. priority_letter(priority) .. sortable(id) .. sub(group.behind, #before + 1)
    if #group.behind <= BEHIND_BYTES then return end
    id, priority, group.behind = split_last_job(group.behind)
  end
  add_to_line(waiting_line(group), priority, id)
  group.waiting = group.waiting + 1
end

-- Follows a job of the group that was ready at the priority `from`, and now is at `to`. Either may be false. The group
-- goes to the end of the line if it had no ready job, or if it has a turn and the priority of its first job changes.
local function move_in_group(group, id, from, to)
  local old_first, old_priority = group.first, group.priority
  if from and id == old_first then
    advance_group(group)
  elseif from then
    remove_behind(group, id, from)
  end

  if to and group.first and rank_of(group.priority, group.first) < rank_of(to, id) then
    add_behind(group, id, to)
  elseif to then
    if group.first then add_behind(group, group.first, group.priority) end
    group.first, group.priority = id, to
  end

  if not old_first or group.turn > 0 and group.priority ~= old_priority then give_turn(group) end
  if group.first ~= old_first or group.priority ~= old_priority then put_group(group) end
  changed_groups[group.name] = group
end

-- Gives a turn to a group that is parked. The next claim checks its limits again.
local function unpark(group)
  if group.turn > 0 or not group.first then return end
  give_turn(group)
  hint('ready', group.job_type)
  put_group(group)
end

-- Unparks a batch of a type's groups, in the order of their keys. Only the parked groups count towards the batch.
function queue_changes.wake_groups(change)
  local prefix, pending, parked = '\3' .. change.job_type .. '\0', scores[GROUPS], {}
  local after, page_size = prefix .. change.after, BATCH + count_changed_members(GROUPS)
  local stored = call('ZRANGEBYLEX', GROUPS, '(' .. after, '(\3' .. change.job_type .. '\1', 'LIMIT', 0, page_size)
  for _, member in ipairs(stored) do
    if pending[member] == nil then parked[#parked + 1] = member end
  end
  local stored_count = #parked
  for member, score in pairs(pending) do
    if score and sub(member, 1, #prefix) == prefix and sorts_before(after, member) then parked[#parked + 1] = member end
  end
  if #parked > stored_count then table.sort(parked, sorts_before) end
  for i = 1, math.min(#parked, BATCH) do unpark(get_group(change.job_type, sub(parked[i], #prefix + 1))) end
  return {'woken', {}, {parked[BATCH] and sub(parked[BATCH], #prefix + 1)}}
end
