-- Gaps and consumers. `store/lease.rs` and `store/consumer.rs` explain the rules.

local gaps = {seen_at = 0, leases_end_at = 0, resumed_at = 0}
if stored_gaps then gaps.seen_at, gaps.leases_end_at, gaps.resumed_at = unpack_value(stored_gaps) end

function gaps.write()
  local packed = pack(gaps.seen_at, gaps.leases_end_at, gaps.resumed_at)
  if packed ~= (stored_gaps or pack(0, 0, 0)) then meta_fields.pending.gaps = packed end
end

-- Notes that the store is working.
function gaps.observe()
  gaps.resumed_at = math.min(gaps.resumed_at, now)
  if gaps.leases_end_at > gaps.seen_at and math.abs(now - gaps.seen_at) >= SHORTEST_SILENCE then
    if now > gaps.seen_at + LONGEST_SILENCE then gaps.resumed_at = now end
    gaps.seen_at = now
  end
end

-- Notes a lease that starts now.
function gaps.grant(lease_end)
  gaps.observe()
  gaps.seen_at, gaps.leases_end_at = now, math.max(gaps.leases_end_at, lease_end)
end

-- Returns the new end of a lease that has run out, if its grace period after the last gap is not over yet.
function gaps.extend(grace)
  local lease_end = gaps.resumed_at + grace
  if lease_end <= now then return nil end
  gaps.grant(lease_end)
  return lease_end
end

local consumers = {}

function consumers.get(job_type)
  local packed = get_field(meta_fields, 'consumer:' .. job_type)
  return packed and unpack_value(packed)
end

-- Sets or deletes the type's consumer. A reader does not claim, and so counts as waiting for as long as it is there.
function consumers.set(job_type, consumer)
  meta_fields.pending['consumer:' .. job_type] = consumer and pack(consumer)
  if consumer and consumer.token ~= WORKERS_TOKEN then
    meta_fields.pending['hungry:' .. job_type] = 'reader'
  elseif get_field(meta_fields, 'hungry:' .. job_type) == 'reader' then
    meta_fields.pending['hungry:' .. job_type] = 'worker'
  end
end

-- Returns the type's consumer, if its lease has not ended or a gap has earned it a grace period.
function consumers.current(job_type)
  local consumer = consumers.get(job_type)
  if not consumer or consumer.ends_at > now then return consumer end
  gaps.observe()
  local lease_end = gaps.extend(consumer.grace)
  if not lease_end then return nil end
  consumer.ends_at, consumer.grace = lease_end, math.floor(consumer.grace / 2)
  consumers.set(job_type, consumer)
  return consumer
end

function consumers.held_reply(consumer)
  return {'held', {consumer.renewed_at}, {consumer.workflow}}
end

-- Holds the type for workers. Returns the reader instead if a workflow reads the type.
function consumers.admit_workers(job_type)
  local consumer = consumers.current(job_type)
  if consumer and consumer.token ~= WORKERS_TOKEN then return consumer end
  if not consumer or consumer.ends_at <= now + WORKERS_LEASE / 2 then
    consumers.set(job_type, {token = WORKERS_TOKEN, renewed_at = now, ends_at = now + WORKERS_LEASE, grace = 0})
  end
  return nil
end

function queue_changes.acquire_reader(reader)
  local job_type, lease = reader.job_type, reader.lease
  local consumer = consumers.current(job_type)
  if consumer then
    local is_own = consumer.token == reader.token or reader.is_starting and consumer.state_id == reader.state_id
    if not is_own then return consumers.held_reply(consumer) end
  elseif count_active_jobs(job_type) > 0 then
    return consumers.held_reply({renewed_at = now})
  end
  gaps.grant(now + lease.length)
  consumers.set(job_type, {
    token = reader.token, state_id = reader.state_id, workflow = reader.workflow,
    renewed_at = now, ends_at = now + lease.length, grace = lease.grace,
  })
end

function queue_changes.release_type(change)
  local consumer = consumers.get(change.job_type)
  if consumer and consumer.token == change.token then consumers.set(change.job_type, false) end
end
