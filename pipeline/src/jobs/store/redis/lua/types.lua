-- The record of a type, which is stored only while the type has limits, or groups that have a turn.

local types = {}

-- Returns the working copy of a type. Its turns are numbered as in `machine/groups.rs`, but by a counter of its own.
local function get_type(name)
  local job_type = types[name]
  if not job_type then
    local packed = get_field(meta_fields, 'type:' .. name)
    local fields = packed and unpack_value(packed) or {{}, {}, 0, 0, 0}
    job_type = {
      limits = fields[1], starts = fields[2], groups_in_line = fields[3], last_turn = fields[4],
      ungrouped_turn = fields[5],
    }
    types[name] = job_type
  end
  return job_type
end

local function write_types()
  for name, job_type in pairs(types) do
    local packed = (job_type.groups_in_line > 0 or next(job_type.limits) ~= nil) and pack({
      job_type.limits, job_type.starts, job_type.groups_in_line, job_type.last_turn, job_type.ungrouped_turn,
    })
    if packed ~= get_field(meta_fields, 'type:' .. name) then meta_fields.pending['type:' .. name] = packed end
  end
end

-- For each type, by how many this script has changed the number of its active jobs in INDEX.
local active_changes = {}

local function count_active_jobs(name)
  local prefix = name .. '\0' .. STATE_LETTERS.active
  local count = call('ZLEXCOUNT', INDEX, '[' .. prefix, '(' .. prefix .. '~') + (active_changes[name] or 0)
  for _, claim in ipairs(recent_claims) do
    if claim.job_type == name then count = count + claim.count end
  end
  return count
end

function queue_changes.pause(change)
  scores[PAUSED][change.job_type] = change.paused and '0'
  if not change.paused then hint('ready', change.job_type) end
end
