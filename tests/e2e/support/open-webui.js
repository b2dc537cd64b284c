// A model of what Open WebUI does with an OpenAPI tool server, written after reading its
// execute_tool_server() and process_tool_result().
//
//   const chat = await openWebUi(`${proxy.url}/open-webui`, { key, isOld });
//   await chat.call(name, args) → { text: what the model reads, files: [data: URI], embeds: [HTML] }
//
// `isOld` is a version that takes data: URIs only out of a list, and then misses the next element.
const IMAGE = /^data:image\/[\w.+-]+;base64,[A-Za-z0-9+/]+={0,2}$/;
const isFile = (value) => typeof value === 'string' && value.startsWith('data:');

function takeImages(value, files) {
  if (typeof value === 'string' && IMAGE.test(value)) return files.push(value) && '[image]';
  if (Array.isArray(value)) return value.map((each) => takeImages(each, files));
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(value).map(([name, each]) => [name, takeImages(each, files)]));
}

function present(value, isOld) {
  const files = [];
  if (!isOld && typeof value === 'string' && value.startsWith('data:image/'))
    return { text: 'Image file read successfully.', files: [value] };
  for (let i = 0; Array.isArray(value) && i < value.length; i++) {
    if (!isFile(value[i]) || (!isOld && IMAGE.test(value[i]))) continue;
    files.push(...value.splice(i, 1));
    if (!isOld) i--;
  }
  const rest = isOld ? value : takeImages(value, files);
  const text = typeof rest === 'string' ? rest : JSON.stringify(Array.isArray(rest) ? { results: rest } : rest, null, 2);
  return { text, files };
}

export async function openWebUi(url, { key, isOld = false } = {}) {
  const headers = { 'content-type': 'application/json', ...(key && { authorization: `Bearer ${key}` }) };
  const document = await (await fetch(`${url}/openapi.json`, { headers })).json();
  async function call(name, args = {}) {
    const [path, { post }] = Object.entries(document.paths).find(([, item]) => item.post.operationId === name);
    const reply = await fetch(url + path, { method: 'POST', headers, body: JSON.stringify(post.requestBody ? args : {}) });
    const body = await reply.text();
    if (!reply.ok) return present({ error: `HTTP error ${reply.status}: ${body}` }, isOld);
    if (reply.headers.get('content-disposition') === 'inline') return { text: 'Embedded.', embeds: [body] };
    return present(JSON.parse(body), isOld);
  }
  return { document, call };
}
