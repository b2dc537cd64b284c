// A browser cannot send a bearer key when it opens an address. This page asks for the key, fetches
// its own address with it, and shows the reply.
const $ = (id) => document.getElementById(id);

function showOnly(id) {
  for (const each of ['login', 'waiting', 'text']) $(each).hidden = each !== id;
}

function askForKey(error) {
  $('login-error').textContent = error;
  showOnly('login');
  $('key').focus();
}

// The upstream's markup gets an origin of its own, from which it cannot reach the key.
function showPage(html) {
  const frame = document.createElement('iframe');
  Object.assign(frame, { title: 'The page', sandbox: 'allow-scripts', srcdoc: html });
  document.body.replaceChildren(frame);
}

async function load(key, wasTyped) {
  showOnly('waiting');
  // A header holds bytes, so a key beyond ASCII goes as its UTF-8.
  const headers = { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` };
  try {
    const reply = await fetch(location.href, { headers });
    const body = await reply.text();
    // A tool may fail with 401 too, and then the reply has the status of its call.
    if (reply.status === 401 && !reply.headers.has('Cache-Status')) {
      sessionStorage.removeItem('key');
      return askForKey(wasTyped ? 'That is not the key.' : 'The key that this tab had is no longer accepted.');
    }
    sessionStorage.setItem('key', key);
    if (reply.headers.get('Content-Type')?.startsWith('text/html')) return showPage(body);
    $('text').textContent = body;
    showOnly('text');
  } catch {
    askForKey('The proxy does not answer.');
  }
}

$('login').addEventListener('submit', (event) => {
  event.preventDefault();
  load($('key').value.trim(), true);
  $('key').value = '';
});

const kept = sessionStorage.getItem('key');
if (kept) load(kept, false);
else askForKey('');
