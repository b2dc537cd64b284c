// Added by ergo-mcp-proxy. Shows the text before this script above the body, where the page's own
// layout and scripts leave it alone.
(() => {
  const notice = document.createElement('div');
  notice.textContent = document.currentScript.previousElementSibling.textContent;
  notice.setAttribute('role', 'alert');
  notice.style.cssText = `position: sticky; top: 0; z-index: 2147483647; padding: 8px 12px;
    background: #ffe08a; color: #3d2c00; font: 600 14px/1.4 system-ui, sans-serif`;
  addEventListener('DOMContentLoaded', () => document.body.before(notice));
})();
