/** Adds the value, and says whether it is new. It hashes once, where `has` and then `add` would hash twice. */
export function isFirstSight<T>(seen: Set<T>, value: T): boolean {
  const before = seen.size;
  return seen.add(value).size > before;
}

/** Roughly the memory that a string takes in a Set, besides its characters. */
const bytesPerEntry = 80;

export function bytesInSet(value: string): number {
  return bytesPerEntry + value.length;
}
