// Places the nodes of a graph, so that distances on the page follow the number of hops between them.

/** @typedef {[x: number, y: number]} Point */

const rounds = 300;

/**
 * The same graph always gets the same places, so the picture stays still while only its figures change. Neighbours
 * are about 1 apart, and the longer side lies across.
 * @param {number} size
 * @param {[from: number, to: number][]} edges
 * @returns {Point[]}
 */
export function layout(size, edges) {
  const hops = distances(size, edges);
  const turns = [1, 2, 3, 5, 7, 11].map((stride) => relax(ring(size, stride), hops));
  const [best] = turns.toSorted((a, b) => Math.round(1000 * (stress(a, hops) - stress(b, hops))));
  return level(best);
}

/**
 * Nodes that nothing joins count as a little farther apart than neighbours.
 * @param {number} size
 * @param {[number, number][]} edges
 */
function distances(size, edges) {
  const hops = Array.from({ length: size }, (_, i) => Array.from({ length: size }, (_, j) => (i === j ? 0 : Infinity)));
  for (const [a, b] of edges) if (a !== b) hops[a][b] = hops[b][a] = 1;
  hops.forEach((via, k) => hops.forEach((row) => row.forEach((direct, j) => (row[j] = Math.min(direct, row[k] + via[j])))));
  const apart = Math.max(1, ...hops.flat().filter(Number.isFinite));
  return hops.map((row) => row.map((d) => Math.min(d, apart)));
}

/**
 * A place to start from. Each stride gives another order, since relaxing can get stuck with links crossed.
 * @type {(size: number, stride: number) => Point[]}
 */
const ring = (size, stride) => Array.from({ length: size }, (_, i) => [-Math.cos(2.4 * i * stride), Math.sin(2.4 * i * stride)]);

/** @type {(a: Point, b: Point) => number} */
const between = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) || 1e-9;

/** @type {(points: Point[], hops: number[][]) => number} */
const stress = (points, hops) => points.flatMap((a, i) => points.slice(0, i).map((b, j) => (between(a, b) / hops[i][j] - 1) ** 2)).reduce((a, b) => a + b, 0);

/**
 * Stress majorisation: each node moves to the weighted mean of where the others would have it.
 * @param {Point[]} points
 * @param {number[][]} hops
 */
function relax(points, hops) {
  for (let round = 0; round < rounds && points.length > 1; round++) {
    points.forEach((point, i) => {
      let [x, y, total] = [0, 0, 0];
      points.forEach((other, j) => {
        if (i === j) return;
        const [weight, stretch] = [hops[i][j] ** -2, hops[i][j] / between(point, other)];
        x += weight * (other[0] + stretch * (point[0] - other[0]));
        y += weight * (other[1] + stretch * (point[1] - other[1]));
        total += weight;
      });
      points[i] = [x / total, y / total];
    });
  }
  return points;
}

/**
 * Turns points about their centre until their main axis is level, with the first on the left.
 * @param {Point[]} points
 * @returns {Point[]}
 */
function level(points) {
  const mean = (/** @type {(p: Point) => number} */ of) => points.reduce((sum, p) => sum + of(p), 0) / points.length;
  const [cx, cy] = [mean(([x]) => x), mean(([, y]) => y)];
  const angle = Math.atan2(2 * mean(([x, y]) => (x - cx) * (y - cy)), mean(([x, y]) => (x - cx) ** 2 - (y - cy) ** 2)) / 2;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  const side = (points[0][0] - cx) * cos + (points[0][1] - cy) * sin > 0 ? -1 : 1;
  return points.map(([x, y]) => [side * ((x - cx) * cos + (y - cy) * sin), (y - cy) * cos - (x - cx) * sin]);
}

/**
 * Turns hops into pixels, to fill a page's width with room for a label on each link.
 * @param {Point[]} points
 * @returns {Point[]}
 */
export function fit(points) {
  /** @type {(axis: number, room: number, least: number, most: number) => number} */
  const hop = (axis, room, least, most) => {
    const along = points.map((point) => point[axis]);
    return Math.max(least, Math.min(most, room / (Math.max(...along) - Math.min(...along))));
  };
  const [across, down] = [hop(0, 820, 270, points.length > 3 ? 640 : 340), hop(1, 300 + 12 * points.length, 150, 360)];
  return separate(points.map(([x, y]) => [x * across, y * down]), points.length > 12 ? [150, 76] : [220, 120]);
}

/**
 * Pushes points apart until each has an ellipse to itself.
 * @param {Point[]} points
 * @param {Point} room
 * @returns {Point[]}
 */
function separate(points, [wide, high]) {
  for (let round = 0; round < rounds; round++) {
    points.forEach((a, i) =>
      points.slice(0, i).forEach((b) => {
        const [dx, dy] = [a[0] - b[0], a[1] - b[1] || 1];
        const push = Math.max(0, 1 / Math.hypot(dx / wide, dy / high) - 1) / 2;
        [a[0], a[1], b[0], b[1]] = [a[0] + push * dx, a[1] + push * dy, b[0] - push * dx, b[1] - push * dy];
      }),
    );
  }
  return points.map(([x, y]) => [Math.round(x), Math.round(y)]);
}
