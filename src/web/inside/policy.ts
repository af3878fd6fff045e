import type { Terminal } from "@xterm/xterm";

/**
 * xterm.js writes `<style>` elements and `style` attributes, which the page's Content-Security-Policy forbids. The policy does
 * allow the same rules through the CSS object model. So until the signal fires, the elements that it makes take that way.
 * Preact makes its own with another method, and is not touched.
 */
export function openUnderPolicy(terminal: Terminal, parent: HTMLElement, signal: AbortSignal): void {
  const create = (name: string): HTMLElement => Document.prototype.createElement.call(document, name);
  const sheets = new Set<CSSStyleSheet>();
  const styleElement = (): HTMLElement => {
    const sheet = new CSSStyleSheet();
    sheets.add(sheet);
    document.adoptedStyleSheets.push(sheet);
    return Object.defineProperty(create("template"), "textContent", { set: (rules) => sheet.replaceSync(rules) });
  };
  document.createElement = (name: string) =>
    name === "style" ? styleElement() : Object.assign(create(name), name === "span" && { setAttribute });
  signal.addEventListener("abort", () => {
    Reflect.deleteProperty(document, "createElement");
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => !sheets.has(sheet));
  });
  terminal.open(parent);
}

function setAttribute(this: HTMLElement, name: string, value: string): void {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}
