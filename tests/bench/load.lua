-- For wrk: sends the HTTP request in the file that the first argument names, and prints totals as
-- JSON. Given FIRST_ID, FIRST_KEY and KEYS as well, it fills the request's two %d with a new id
-- and a random key each time.
local text, id, first_key, keys

function init(args)
  text = assert(io.open(args[1], "rb")):read("*a")
  id, first_key, keys = tonumber(args[2]), tonumber(args[3]), tonumber(args[4])
  math.randomseed(id or 0)
end

function request()
  if not id then
    return text
  end
  id = id + 1
  return string.format(text, id, first_key + math.random(keys) - 1)
end

function done(summary)
  local errors = summary.errors
  io.write(string.format('{"requests":%d,"bytes":%.0f,"errors":%d}\n', summary.requests, summary.bytes,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
