import { SqlState } from '../../../catalog/errors.js';
import { isList, isObject, type Stored } from '../../../catalog/values/stored.js';
import { Unfit } from '../../../catalog/write-errors.js';
import { isInSource, type Mapping, mappedFields, type Property, typeOf } from '../mapping/mapping.js';

/** Throws `Unfit` if the mapping would reject a field of that dotted name, or keep a part of it out of `_source`. */
export type Admission = (name: string, value: Stored) => void;

export function filtersSource({ _source: { includes = [], excludes = [] } = {} }: Mapping): boolean {
  return includes.length + excludes.length > 0;
}

export function admissionFor(mapping: Mapping): Admission {
  const fields = mappedFields(mapping);
  const isFiltered = filtersSource(mapping);

  function isForbidden(name: string): boolean {
    const steps = name.split('.');
    let { dynamic }: Property = mapping;
    for (let depth = 1; depth <= steps.length; depth++) {
      const property = fields.get(steps.slice(0, depth).join('.'))?.property;
      if (!property) return dynamic === 'strict';
      if (property.enabled === false || !['object', 'nested'].includes(typeOf(property))) return false;
      dynamic = property.dynamic ?? dynamic;
    }
    return false;
  }

  const admit: Admission = (name, value) => {
    if (!fields.has(name) && isForbidden(name)) {
      throw new Unfit(`the mapping is strict, and has no field "${name}"`, 'Add the field to the mapping first.');
    }
    const hasMembers = isObject(value) && Object.keys(value).length > 0;
    if (isFiltered && !isList(value) && !hasMembers && !isInSource(mapping, name, 'leaf')) {
      throw new Unfit(
        `the mapping leaves "${name}" out of _source, so it could not be read back`,
        'Write such documents with an OpenSearch client.',
        SqlState.featureNotSupported,
      );
    }
    if (isList(value)) for (const element of value) admit(name, element);
    if (hasMembers) for (const [member, inner] of Object.entries(value)) admit(`${name}.${member}`, inner);
  };
  return admit;
}
