-- All that a proxy does in the shared store. Each operation is atomic, and uses the store's clock
-- alone. docs/fleet.md describes the keys.
--
-- KEYS[1] is the state. ARGV is the operation, the proxy's id, the epoch that it knows, and then
-- the operation's own arguments.

local LOG_LENGTH, PURGES_KEPT, MEMBER_MS, LEASE_MS, PASS_MS = 1024, 32, 3000, 3000, 2000
local GONE_MS, GONE_ID = 20 * 60 * 1000, '0'

local call, state, me, epoch = redis.call, KEYS[1], ARGV[2], ARGV[3]
local bell, members = state .. ':bell', state .. ':members'

local function now_ms()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function number(field)
  return tonumber(call('HGET', state, field)) or 0
end

-- Joining a number to a string would round it to 14 digits.
local function text(value)
  return string.format('%.0f', value)
end

-- What keeps the fleet right has no expiry, so that a volatile-* policy never evicts it. Earlier
-- versions set one. A full server refuses a script only if its first write can take memory. This
-- one cannot, so what follows it works when the server is full. All of that is small and bounded.
local function keep_state()
  call('PERSIST', state)
end

-- Whether any of these tags was invalidated after event `seq`.
local function is_invalidated(seq, tags)
  for at = 1, #tags, 32 do
    if number('tag:' .. tags:sub(at, at + 31)) > seq then return true end
  end
  return false
end

-- The write intents that have not run out, as an iterator. Each is a proxy's id (16 bytes), the
-- start of a tag (8 bytes), and the time at which it runs out (16 digits).
local function intents()
  local all, at, now = call('HGET', state, 'intents') or '', 1, nil
  return function()
    while at < #all do
      local row = all:sub(at, at + 39)
      at, now = at + 40, now or now_ms()
      if tonumber(row:sub(25)) > now then return row, row:sub(1, 16), row:sub(17, 24) end
    end
  end
end

local function has_intent(tags)
  for _, _, tag in intents() do
    for at = 1, #tags, 32 do
      if tags:sub(at, at + 7) == tag then return true end
    end
  end
  return false
end

-- An answer as {id, age, frame, the purges since it was asked for...}. The proxy matches those.
local function read_answer(id, tags, max_age)
  local key = state .. ':answer:' .. id
  local head = call('HMGET', key, 'epoch', 'seq', 'at')
  local seq, at = tonumber(head[2]), tonumber(head[3])
  if head[1] ~= epoch or not seq or not at then return nil end
  local age = now_ms() - at
  if age < 0 or age >= max_age or seq < number('forgotten') or is_invalidated(seq, tags) then
    return nil
  end
  local answer, last = {id, age, call('HGET', key, 'frame') or ''}, number('purges')
  for n = last, math.max(last - PURGES_KEPT + 1, 1), -1 do
    local purged, event = call('HGET', state, 'purge:' .. n % PURGES_KEPT):match('^(%d+) (.*)$')
    if tonumber(purged) <= seq then break end
    answer[#answer + 1] = event
  end
  return answer
end

-- A key of another type is as good as none, and the next answer replaces it.
local function try_answer(id, tags, max_age)
  local is_read, answer = pcall(read_answer, id, tags, max_age)
  return is_read and answer or nil
end

local function current_of(key)
  local value = redis.pcall('GET', state .. ':key:' .. key)
  if type(value) == 'string' then return value:match('^(%x+) (%d+) (%x+)$') end
end

local function lease_of(key)
  local lease = redis.pcall('HMGET', state .. ':lease:' .. key, 'fence', 'seq', 'awaited')
  return lease[1], tonumber(lease[2]) or 0, lease[3]
end

-- With `pass`, the next calls go to the upstream side by side, instead of queueing for a lease
-- that gives them no answer.
local function end_lease(key, fence, pass)
  local name, holder, _, is_awaited = state .. ':lease:' .. key, lease_of(key)
  if holder == fence or (holder == 'pass' and not pass) then
    call('DEL', name)
    if pass then
      call('HSET', name, 'fence', 'pass')
      call('PEXPIRE', name, PASS_MS)
    end
  end
  if is_awaited then call('PUBLISH', bell, 'l' .. key) end
end

local op = {}

-- Another run of the server, be it a restart or a replica, may lack the latest events. So it begins
-- a new epoch, in which no earlier answer counts.
function op.join(run, secret)
  keep_state()
  local known = redis.pcall('HMGET', state, 'run', 'secret')
  if known[1] ~= run then
    call('DEL', state, members)
    call('HSET', state, 'run', run, 'epoch', epoch, 'secret', known[2] or secret)
    call('PUBLISH', bell, 'e')
  end
  local joined = call('HMGET', state, 'epoch', 'secret')
  return {joined[1], joined[2], number('seq')}
end

-- Adds an event to the log, and returns the number of the latest.
function op.publish(event)
  keep_state()
  local kind, tag = event:sub(1, 1), event:sub(2, 33)
  if kind == 'w' then
    if call('HGET', state, 'seen:' .. tag) == event:sub(34) then return number('seq') end
    call('HSET', state, 'seen:' .. tag, event:sub(34))
  end
  local seq = call('HINCRBY', state, 'seq', 1)
  call('HSET', state, 'event:' .. seq % LOG_LENGTH, me .. event)
  if kind == 'p' then
    local field = 'purge:' .. call('HINCRBY', state, 'purges', 1) % PURGES_KEPT
    local forgotten = (call('HGET', state, field) or '0'):match('^%d+')
    call('HSET', state, field, text(seq) .. ' ' .. event, 'forgotten', forgotten, 'purged', seq)
  elseif kind == 'g' then
    -- No answer has this id, and its fence keeps out those of all leases so far.
    local key = event:sub(34):gsub('.', function(c) return string.format('%02x', c:byte()) end)
    local fence = text(call('HINCRBY', state, 'fence', 1))
    call('SET', state .. ':key:' .. key, GONE_ID .. ' ' .. fence .. ' ' .. epoch, 'PX', GONE_MS)
  elseif kind ~= 'r' then
    call('HSET', state, 'tag:' .. tag, seq)
  end
  call('PUBLISH', bell, 'e')
  return seq
end

-- Replaces this proxy's write intents. Each is the start of a tag, and 16 digits of milliseconds.
function op.intend(own)
  keep_state()
  local rows, now = {}, now_ms()
  for row, proxy in intents() do
    if proxy ~= me then rows[#rows + 1] = row end
  end
  for at = 1, #own, 24 do
    local ends = string.format('%016.0f', now + own:sub(at + 8, at + 23))
    rows[#rows + 1] = me .. own:sub(at, at + 7) .. ends
  end
  return call('HSET', state, 'intents', table.concat(rows))
end

-- The last event that all other proxies have applied, and the number of proxies. One that was
-- killed has no subscription any more, and one that is paused stops its heartbeat.
local function poll_members(seq, now)
  local all, count = call('HGETALL', members), 0
  for i = 1, #all, 2 do
    local applied, heard = all[i + 1]:match('^(%d+) (%d+)$')
    if now - heard > MEMBER_MS or call('PUBSUB', 'NUMSUB', bell .. ':' .. all[i])[2] == 0 then
      call('HDEL', members, all[i])
    else
      count = count + 1
      if all[i] ~= me then seq = math.min(seq, tonumber(applied)) end
    end
  end
  return seq, count
end

-- Notes what the proxy has applied. Returns {the latest event, the two results of poll_members,
-- whether the log has dropped events that it has not read, the tags of the others' intents, their
-- events since...}.
function op.sync(read, applied, is_heartbeat)
  keep_state()
  local seq, now = number('seq'), now_ms()
  local before = (call('HGET', members, me) or ''):match('^%d+')
  call('HSET', members, me, applied .. ' ' .. text(now))
  call('PERSIST', members)
  if before ~= applied then call('PUBLISH', bell, 'a') end
  if is_heartbeat == '1' then call('PUBLISH', bell .. ':' .. me, 'h') end

  local everywhere, count = poll_members(seq, now)
  local has_gap = seq - read > LOG_LENGTH or seq - read < 0
  local tags = {}
  for _, proxy, tag in intents() do
    if proxy ~= me then tags[#tags + 1] = tag end
  end
  local reply = {seq, everywhere, count, has_gap and 1 or 0, table.concat(tags)}
  for n = read + 1, has_gap and -1 or seq do
    local event = call('HGET', state, 'event:' .. n % LOG_LENGTH)
    if event:sub(1, #me) ~= me then reply[#reply + 1] = event:sub(#me + 1) end
  end
  return reply
end

-- Returns an answer; or for how many milliseconds another has the lease; or, if the proxy is to ask
-- the upstream, {the latest event, a fence, whether the key has an earlier answer}. The fence is 0
-- if a write may change the answer. A `max_age` of 0 also takes the lease from others.
function op.get(key, tags, max_age, rejected_id)
  local id = current_of(key)
  local answer = id and id ~= rejected_id and try_answer(id, tags, tonumber(max_age))
  if answer then return answer end

  keep_state()
  local has_earlier = id and id ~= GONE_ID and 1 or 0
  if has_intent(tags) then return {number('seq'), 0, has_earlier} end
  local name, holder, since, is_awaited = state .. ':lease:' .. key, lease_of(key)
  if holder and holder ~= 'pass' and max_age ~= '0' and holder:sub(1, #epoch) == epoch and
      since >= number('purged') and not is_invalidated(since, tags) then
    call('HSET', name, 'awaited', 1)
    return math.max(call('PTTL', name), 1)
  end
  local seq, fence = number('seq'), call('HINCRBY', state, 'fence', 1)
  if holder ~= 'pass' then
    call('DEL', name)
    call('HSET', name, 'fence', epoch .. text(fence), 'seq', seq)
    if is_awaited then call('HSET', name, 'awaited', 1) end
    call('PEXPIRE', name, LEASE_MS)
  end
  return {seq, fence, has_earlier}
end

function op.renew(key, fence)
  return lease_of(key) == epoch .. fence and call('PEXPIRE', state .. ':lease:' .. key, LEASE_MS) or 0
end

function op.release(key, fence)
  end_lease(key, epoch .. fence, true)
  return 0
end

function op.find(id)
  return try_answer(id, '', math.huge) or 0
end

-- The last event before that answer was asked for, or -1 if it is not here.
function op.origin(id)
  local head = call('HMGET', state .. ':answer:' .. id, 'epoch', 'seq')
  return head[1] == epoch and tonumber(head[2]) or -1
end

-- Stores an answer by its id and, unless it comes too late, by its key. Returns 0 if it is not
-- stored, since the server is full. `key` is empty for an answer that only cursors read.
function op.put(id, frame, age, keep, seq, key, fence, tags)
  local name = state .. ':answer:' .. id
  local added = redis.pcall('HSET', name, 'frame', frame, 'epoch', epoch, 'seq', seq,
                            'at', text(now_ms() - age))
  if type(added) ~= 'number' then
    if key ~= '' then end_lease(key, epoch .. fence, true) end
    return 0
  end
  call('PEXPIRE', name, keep)
  if key == '' then return 1 end

  local _, newest, its_epoch = current_of(key)
  if not (its_epoch == epoch and tonumber(newest) > tonumber(fence)) and
      not is_invalidated(tonumber(seq), tags) then
    call('SET', state .. ':key:' .. key, id .. ' ' .. fence .. ' ' .. epoch, 'PX', keep)
  end
  end_lease(key, epoch .. fence, false)
  return 1
end

if ARGV[1] ~= 'join' and redis.pcall('HGET', state, 'epoch') ~= epoch then
  return redis.error_reply('RESET it has lost the state of the fleet')
end
return op[ARGV[1]](unpack(ARGV, 4))
