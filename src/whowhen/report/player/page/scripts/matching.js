// The one-to-one pairing of rows and columns with the highest total gain: Kuhn's Hungarian method, 1955.

/** The column of each row, or -1. `gain` is an array of rows, and holds nothing negative. */
export function bestMatching(gain) {
  const rows = gain.length;
  // Columns without gain are added until every row can have one. A last one is where each search starts.
  const columns = Math.max(rows, gain[0]?.length ?? 0);
  const [rowPrice, columnPrice] = [new Float64Array(rows), new Float64Array(columns + 1)];
  const rowOf = new Int32Array(columns + 1).fill(-1);
  for (let row = 0; row < rows; row++) {
    const slack = new Float64Array(columns).fill(Infinity);
    const previous = new Int32Array(columns);
    const reached = new Set();
    let column = columns;
    rowOf[column] = row;
    while (rowOf[column] >= 0) {
      reached.add(column);
      const from = rowOf[column];
      let nearest = -1;
      for (let other = 0; other < columns; other++) {
        if (reached.has(other)) continue;
        const cost = -(gain[from][other] ?? 0) - rowPrice[from] - columnPrice[other];
        if (cost < slack[other]) [slack[other], previous[other]] = [cost, column];
        if (nearest < 0 || slack[other] < slack[nearest]) nearest = other;
      }
      const step = slack[nearest];
      for (const other of reached) {
        rowPrice[rowOf[other]] += step;
        columnPrice[other] -= step;
      }
      for (let other = 0; other < columns; other++) slack[other] -= step;
      column = nearest;
    }
    for (; column !== columns; column = previous[column]) rowOf[column] = rowOf[previous[column]];
  }
  return gain.map((own, row) => (own[rowOf.indexOf(row)] > 0 ? rowOf.indexOf(row) : -1));
}
