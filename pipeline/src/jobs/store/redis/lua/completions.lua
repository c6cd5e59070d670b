-- Completes a batch of jobs for their worker. `request.rs` makes this change out of consecutive transitions.
--
-- A job that is still in its recent claim is not unpacked. It gets the end of the short form, which the jobs of one
-- claim share. Its group needs no attention, since no group with a job in a recent claim is parked for its concurrency.

-- The arguments of the ZADDs to INDEX and DUE for those jobs. They run before the writes in `scores`. No read sees
-- them, so a write that sweeps has no such batch.
local completed_members, completed_timers = {}, {}

local function recent_claim_with(token)
  for _, claim in ipairs(recent_claims) do
    if claim.token == token then return claim end
  end
  return nil
end

-- Completes the batch's jobs from index `first` on, as long as they are in this recent claim. Returns how many it has.
local function complete_run(batch, statuses, first, claim)
  local ids, tokens, results, pending = batch.ids, batch.tokens, batch.results, job_fields.pending
  local token, claimed, due_at = claim.token, jobs_of_claim(claim), batch.wait and now + batch.wait or 0
  local ending, due_text = pack(token, claim.started_at, now, due_at), integer_text(due_at)
  local prefix = claim.job_type .. '\0' .. STATE_LETTERS.complete
  local at, members, timers = first, #completed_members, #completed_timers
  local digits, length_letter
  while tokens[at] == token do
    local id = ids[at]
    if not claimed[id] or jobs[id] ~= nil then break end
    if #id ~= digits then digits, length_letter = #id, char(96 + #id) end
    local sortable_id = length_letter .. id
    pending[id], claimed[id] = statuses[at] .. ending, nil
    if results[at] then pending[id .. ':r'] = results[at] end
    completed_members[members + 1], completed_members[members + 2], members = '0', prefix .. sortable_id, members + 2
    if due_at > 0 then
      completed_timers[timers + 1], completed_timers[timers + 2], timers = due_text, sortable_id, timers + 2
    end
    at = at + 1
  end

  local count = at - first
  if count > 0 then
    claim.count, claim.has_changed = claim.count - count, true
    work_time, change_index = work_time + count * math.max(0, now - claim.started_at), change_index + count
    emit_many('complete', table.concat(ids, ' ', first, at - 1), count, claim.job_type)
    if get_type(claim.job_type).limits.concurrency then hint('ready', claim.job_type) end
  end
  return count
end

local function complete_batch(batch)
  local statuses, at = get_job_fields(batch.ids), 1
  while batch.ids[at] do
    local id, token = batch.ids[at], batch.tokens[at]
    local claim = recent_claim_with(token)
    local count = claim and complete_run(batch, statuses, at, claim) or 0
    if count == 0 then
      if job_fields.pending[id] == nil then job_fields.stored[id] = statuses[at] end
      add_reply(change_job({
        op = 'transition', id = id, guard = token, to = 'complete', wait = batch.wait, attempts = 'keep',
        result = batch.results[at],
      }))
    end
    at = at + math.max(count, 1)
  end
end
