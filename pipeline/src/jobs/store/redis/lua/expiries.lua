-- The registry of workers, and the end of the records of workers and senders. A worker's id is a text of 20 digits.

function queue_changes.unregister_worker(change)
  local field = 'worker:' .. change.worker
  meta_fields.pending[field], scores[EXPIRIES][field], scores[WORKERS][change.worker] = false, false, false
end

-- Deletes some workers whose time is over, and the last requests of some senders that have been silent for long.
local function forget_expired()
  for _, expired in ipairs(due_members(EXPIRIES, 100)) do
    local field = expired.name
    local worker = string.match(field, '^worker:(.*)')
    if worker then
      queue_changes.unregister_worker({worker = worker})
    else
      local _, seen_at = unpack_value(get_field(meta_fields, field) or pack(0, 0))
      local is_kept = field == sender or seen_at + SENDER_MEMORY > now
      scores[EXPIRIES][field] = is_kept and integer_text(now + SENDER_MEMORY)
      if not is_kept then meta_fields.pending[field] = false end
    end
  end
end

function queue_changes.register_worker(change)
  forget_expired()
  local field, listed_until = 'worker:' .. change.worker, now + change.lifetime
  meta_fields.pending[field] = pack(now, listed_until, change.description)
  scores[EXPIRIES][field], scores[WORKERS][change.worker] = integer_text(listed_until), '0'
end
