-- Chooses the jobs of a claim, as `machine/claim.rs` does: by priority, then from the groups in turn, then by id.

-- The most recent claims, and the most jobs in them. Each write reads them all.
local MAX_RECENT_CLAIMS, MAX_RECENT_JOBS = 32, 2 * BATCH

-- Returns the length of a job's definition if its status has the short form, which alone starts with a number.
-- Returns false otherwise.
local function bytes_in_short_form(packed)
  local marker, high, low = byte(packed, 1, 3)
  -- These are MessagePack's forms of the numbers below 2^7, 2^8 and 2^16. A larger job is claimed the long way.
  return marker < 0x80 and marker or marker == 0xcc and high or marker == 0xcd and high * 256 + low
end

-- Returns how many jobs a new claim can keep among the recent claims.
local function room_in_recent_claims()
  local claims, room = 0, MAX_RECENT_JOBS
  for _, claim in ipairs(recent_claims) do
    if claim.count > 0 then claims, room = claims + 1, room - claim.count end
  end
  return claims < MAX_RECENT_CLAIMS and room or 0
end

-- Makes a ready job active if the reply has room for it. `member` is the job's member of INDEX. Returns whether the job
-- has started, and whether it has joined the recent claim instead of being written.
local function start(claiming, id, member)
  local record, ids, job = claiming.record, claiming.ids, jobs[id]
  local bytes = not job and record.count < claiming.recent_room and bytes_in_short_form(get_field(job_fields, id))
  local is_recent = bytes ~= false
  if not is_recent then
    job = get_job(id)
    bytes = job.bytes
  end
  if not fits_in_reply(bytes) then return false end

  ids[#ids + 1] = id
  if is_recent then
    scores[INDEX][member], record.jobs[id], record.count = false, true, record.count + 1
    return true, true
  end
  local run, flags = job.run, job.is_failing and 1 or 0
  if run then
    flags = flags + (run.has_entries and 2 or 0) + (run.has_checkpoints and 4 or 0) + (run.cancellation and 8 or 0)
  end
  if job.attempts > 0 or job.lost_leases > 0 or flags > 0 then
    for _, number in ipairs({#ids - 1, job.attempts, job.lost_leases, flags}) do
      table.insert(claiming.numbers, number)
    end
  end
  claiming.must_end = not job.is_failing and job.lost_leases + 1 >= LOST_LEASES
  return true, false
end

local function write_started_job(claiming, id)
  start_job(jobs[id], claiming.record)
  put_job(jobs[id])
end

-- Starts a group's first job and sends the group to the end of the line, or parks the group if it is at a limit.
-- Returns whether the claim can go on.
local function serve_group(claiming, group, limits)
  local rate = limits.group_rate
  local opens_at = rate and group.starts and rate_window.falls_below_at(group.starts, rate, rate.count)
  if opens_at or limits.group_concurrency and group.active >= limits.group_concurrency then
    group.turn, group.due_at, claiming.parked = 0, opens_at or 0, claiming.parked + 1
    if opens_at then hint('delayed', group.job_type) end
    put_group(group)
    return claiming.parked < BATCH
  end

  local id = group.first
  local has_started, is_recent = start(claiming, id, index_member(group.job_type, STATE_LETTERS.inactive, id))
  if not has_started then return false end
  if rate then group.starts = rate_window.record(group.starts or {}, rate, 1) end
  give_turn(group)
  if is_recent then move_in_group(group, id, group.priority, false) else write_started_job(claiming, id) end
  return true
end

-- Does what `start` does for up to `room` jobs at the front of a line, as long as they join the recent claim. The line
-- must have only stored members. Returns how many jobs have started.
local function start_run(claiming, line, room)
  local record, ids, page, statuses, pending = claiming.record, claiming.ids, line.page, line.statuses, scores[INDEX]
  local first, at, length, claimed, page_ids = line.at, line.at, #ids, record.jobs, line.ids
  local last = math.min(#page, first - 1 + math.min(room, claiming.recent_room - record.count))
  while at <= last do
    local id = page_ids[at]
    local bytes = jobs[id] == nil and pending[page[at]] == nil and bytes_in_short_form(statuses[at])
    if not bytes or not fits_in_reply(bytes) then break end
    length, at = length + 1, at + 1
    ids[length], claimed[id] = id, true
  end
  if at > first then line.taken_to = page[at - 1] end
  line.at, record.count = at, record.count + at - first
  return at - first
end

-- Does what `serve_group` does for up to `room` groups at the front of the line of turns, without working copies. The
-- run ends at a rank above `last_rank`, at a group that has changed, is not simple or needs a refill, and at a job that
-- cannot join the recent claim. Groups must have no limits. Returns how many jobs have started.
local function serve_run(claiming, job_type, line, room, last_rank)
  local record, ids, page, heap, statuses = claiming.record, claiming.ids, line.page, line.heap, line.statuses
  local index, pending, claimed = scores[INDEX], job_fields.pending, record.jobs
  local first, at, length = line.at, line.at, #ids
  local last = math.min(#page, first - 1 + math.min(room, claiming.recent_room - record.count))
  while at <= last do
    local field, group = line.fields[at], line.records[at]
    local id, priority, behind, waiting, turn, active = unpack(group)
    local rank = rank_of(priority, turn)
    if rank > last_rank or heap[1] and rank > heap[1] then break end
    if groups[field] or active or behind == '' and waiting > 0 then break end
    local bytes = jobs[id] == nil and bytes_in_short_form(statuses[at])
    if not bytes or not fits_in_reply(bytes) then break end

    if behind == '' then
      pending[field], job_type.groups_in_line = false, job_type.groups_in_line - 1
    else
      job_type.last_turn = job_type.last_turn + 1
      group[5], group[1], group[2], group[3] = job_type.last_turn, split_first_job(behind)
      pending[field] = pack(group)
      add_to_line(line, group[2], integer_text(group[5]), line.keys[at])
    end
    length, at = length + 1, at + 1
    ids[length], claimed[id], index[index_member(record.job_type, STATE_LETTERS.inactive, id)] = id, true, false
  end
  if at > first then line.taken_to = page[at - 1] end
  line.at, record.count = at, record.count + at - first
  return at - first
end

-- Reads the statuses of a page of ready jobs at once.
local function prefetch_ungrouped(line, page)
  local ids, id_at = {}, #line.prefix + 3
  for i = 1, #page do ids[i] = sub(page[i], id_at) end
  line.ids, line.statuses = ids, read_job_fields(ids)
end

-- Reads the records of a page of groups at once, and then the statuses of their first jobs.
local function prefetch_groups(line, page)
  local field_prefix, length_at = 'group:' .. sub(line.prefix, 2), #line.prefix + 2
  local keys, fields, records, ids = {}, {}, {}, {}
  for i = 1, #page do
    local key = sub(page[i], length_at + byte(page[i], length_at) - 95)
    keys[i], fields[i] = key, field_prefix .. key
  end
  local packed = read_job_fields(fields)
  for i = 1, #page do
    local record = unpack_value(packed[i])
    records[i], ids[i] = record, record[1]
  end
  line.keys, line.fields, line.packed, line.records, line.statuses = keys, fields, packed, records, read_job_fields(ids)
end

-- Serves the group whose turn `member` is, and perhaps those after it. Returns whether the claim can go on.
local function serve_groups(claiming, job_type, line, member, key, room, last_rank)
  local limits, at = job_type.limits, line.at
  if member == line.page[at] then
    if not limits.group_rate and serve_run(claiming, job_type, line, room, last_rank) > 0 then return true end
    job_fields.stored[line.fields[at]], job_fields.stored[line.records[at][1]] = line.packed[at], line.statuses[at]
  end
  return serve_group(claiming, get_group(claiming.record.job_type, key), limits)
end

-- Takes up to `room` jobs, and returns whether the claim has run out of jobs first.
local function take_jobs(claiming, job_type, room)
  local name, ids = claiming.record.job_type, claiming.ids
  local ungrouped, turns, id_at = ungrouped_line(name), turn_line(name), #name + 4
  ungrouped.page_size, ungrouped.on_page = room, prefetch_ungrouped
  turns.page_size, turns.on_page = room, prefetch_groups
  while #ids < room and not claiming.must_end do
    local member, group_member, key, last_rank = first_in_line(ungrouped), nil, nil, math.huge
    if job_type.groups_in_line > 0 then
      if member then last_rank = rank_of(parse_member(ungrouped, member), job_type.ungrouped_turn) end
      local first = first_in_line(turns)
      local priority, turn, first_key = parse_member(turns, first)
      if rank_of(priority, turn) <= last_rank then group_member, key = first, first_key end
    end

    if group_member then
      if not serve_groups(claiming, job_type, turns, group_member, key, room - #ids, last_rank) then break end
    elseif not member then
      return true
    elseif job_type.groups_in_line > 0 or ungrouped.heap[1] or start_run(claiming, ungrouped, room - #ids) == 0 then
      local id = sub(member, id_at)
      if id == ungrouped.ids[ungrouped.at] then job_fields.stored[id] = ungrouped.statuses[ungrouped.at] end
      local has_started, is_recent = start(claiming, id, member)
      if not has_started then break end
      if not is_recent then write_started_job(claiming, id) end
      job_type.ungrouped_turn = job_type.last_turn
    end
  end
  return false
end

function queue_changes.claim(change)
  local name, lease = change.job_type, change.lease
  local reader = consumers.admit_workers(name)
  if reader then return consumers.held_reply(reader) end

  local job_type = get_type(name)
  local limits, rate = job_type.limits, job_type.limits.rate
  local allowed = get_score(PAUSED, name) and 0 or math.huge
  if limits.concurrency then allowed = math.min(allowed, math.max(0, limits.concurrency - count_active_jobs(name))) end
  if rate then allowed = math.min(allowed, rate_window.room(job_type.starts, rate)) end

  local record = {
    job_type = name, token = change.token, started_at = now, due_at = now + lease.length, grace = lease.grace,
    count = 0, jobs = {}, has_changed = true,
  }
  -- `numbers` are those of the reply. A group counts only its written jobs, so a limit on them rules recent claims out.
  local claiming = {
    record = record, ids = {}, numbers = {0, 0, now}, parked = 0,
    recent_room = limits.group_concurrency and 0 or room_in_recent_claims(),
  }
  local room = math.min(change.limit, allowed)
  local has_run_out = room > 0 and take_jobs(claiming, job_type, room)

  local ids, numbers = claiming.ids, claiming.numbers
  local field_count = #definition_fields
  for i = 1, #ids do definition_fields[field_count + i] = ids[i] .. ':d' end
  local id_list = table.concat(ids, ' ')
  if ids[1] then emit_many('start', id_list, #ids, name) end
  if record.count > 0 then recent_claims[#recent_claims + 1] = record end
  if ids[1] then gaps.grant(record.due_at) end
  if rate and ids[1] then job_type.starts = rate_window.record(job_type.starts, rate, #ids) end
  if has_run_out and not get_field(meta_fields, 'hungry:' .. name) then
    meta_fields.pending['hungry:' .. name] = 'worker'
  end
  local opens_at = rate and rate_window.falls_below_at(job_type.starts, rate, rate.count)
  numbers[1], numbers[2] = not has_run_out and #ids < allowed and 1 or 0, opens_at and opens_at - now or 0
  return {'claimed', numbers, {id_list}}
end
