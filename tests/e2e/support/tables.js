// expandTables(data) → the plain data of a compact envelope, by the rules in docs/budgets.md alone.
const expandMembers = (object) =>
  Object.entries(object).map(([name, value]) => [name.replace(/^\$(?=\$+columns$)/, ''), expandTables(value)]);

function expandRow(columns, absent, [...cells]) {
  const members = columns.flatMap((column) => {
    if (typeof column === 'string') return [[column, expandTables(cells.shift())]];
    if (!Array.isArray(column)) return expandMembers(column);
    const [cell, nested] = [cells.shift(), column.at(-1)];
    if (column[1] === 'optional' && (cell === undefined || cell === absent)) return [];
    const isRow = Array.isArray(nested) && Array.isArray(cell);
    return [[column[0], isRow ? expandRow(nested, absent, cell) : expandTables(cell)]];
  });
  return Object.fromEntries(members);
}

export function expandTables(value) {
  if (Array.isArray(value)) return value.map(expandTables);
  if (value === null || typeof value !== 'object') return value;
  if (!('$columns' in value)) return Object.fromEntries(expandMembers(value));
  return value.$rows.map((row) => expandRow(value.$columns, value.$absent, row));
}
