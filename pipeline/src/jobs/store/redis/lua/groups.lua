-- The turns of a type's groups, by the rules of `machine/groups.rs`. A group's name is its type, a zero byte and its
-- key. GROUPS has three kinds of members, whose first bytes no type can start with:
-- - \1TYPE\0 is the prefix of the line of the groups that have a turn, by the priority of their first job and the turn.
-- - \2NAME\0 is the prefix of the line of a group's ready jobs, except the first, which is in the group's record.
-- - \3NAME is a parked group.

local groups, changed_groups = {}, {}

local function turn_line(job_type)
  return get_line(GROUPS, '\1' .. job_type .. '\0')
end

-- Returns the working copy of a group. `first` and `priority` are those of its first ready job, and `waiting` counts
-- its other ready jobs. `active` counts its active jobs that are not in recent claims. `member` is its turn or its
-- parked member in GROUPS.
local function get_group(job_type, key)
  local name = job_type .. '\0' .. key
  local group = groups[name]
  if not group then
    local packed = get_field(job_fields, 'group:' .. name)
    local fields = packed and unpack_value(packed) or {false, 0, 0, 0, 0, 0, false}
    group = {
      job_type = job_type, key = key, name = name, first = fields[1], priority = fields[2], waiting = fields[3],
      active = fields[4], turn = fields[5], due_at = fields[6], member = fields[7], starts = fields[8],
      filed_due_at = fields[6],
    }
    groups[name] = group
  end
  return group
end

local function write_groups()
  for name, group in pairs(changed_groups) do
    job_fields.pending['group:' .. name] = (group.first or group.due_at > 0 or group.active > 0) and pack({
      group.first, group.priority, group.waiting, group.active, group.turn, group.due_at, group.member, group.starts,
    })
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

-- Follows a job of the group that was ready at the priority `from`, and now is at `to`. Either may be false. The group
-- goes to the end of the line if it had no ready job, or if it has a turn and the priority of its first job changes.
local function move_in_group(group, id, from, to)
  local old_first, old_priority = group.first, group.priority
  local line = (group.waiting > 0 or to and old_first) and get_line(GROUPS, '\2' .. group.name .. '\0')
  if from and id ~= old_first then
    scores[GROUPS][line_member(line, from, id)], group.waiting = false, group.waiting - 1
  elseif from and group.waiting > 0 then
    local member = first_in_line(line)
    scores[GROUPS][member], group.waiting = false, group.waiting - 1
    group.priority, group.first = parse_member(line, member)
  elseif from then
    group.first = false
  end

  if to and group.first then
    local behind_id, behind_priority = id, to
    if rank_of(to, id) < rank_of(group.priority, group.first) then
      behind_id, behind_priority, group.first, group.priority = group.first, group.priority, id, to
    end
    add_to_line(line, behind_priority, behind_id)
    group.waiting = group.waiting + 1
  elseif to then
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
