/** The same whether this runs from src/system, dist/system or the bundle in dist/bin. */
export const packageRoot = new URL("../../", import.meta.url);
