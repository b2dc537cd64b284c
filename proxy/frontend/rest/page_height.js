// Added by ergo-mcp-proxy. A host cannot measure a sandboxed frame, so the page reports its height.
(() => {
  let lastExcess;
  function report() {
    const { scrollHeight, clientHeight } = document.scrollingElement ?? document.documentElement;
    // A page that is as high as its frame, plus a margin, would otherwise grow for ever.
    const excess = scrollHeight - clientHeight;
    if (excess === lastExcess) return;
    lastExcess = excess;
    const height = Math.min(Math.max(innerHeight + excess, 320), 4000);
    parent.postMessage({ type: 'iframe:height', height }, '*');
  }
  addEventListener('load', report);
  new ResizeObserver(report).observe(document.documentElement);
})();
