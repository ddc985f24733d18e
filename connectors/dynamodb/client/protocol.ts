import type * as sdk from '@aws-sdk/client-dynamodb';
import { AwsJson1_0Protocol } from '@aws-sdk/core/protocols';
import { collectBody } from '@smithy/core/protocols';
import type * as smithy from '@smithy/types';
import { turnToDecode } from '../../large-answers.js';
import { itemJson, parseItemJson } from '../model/item.js';
import { BrokenAnswer } from './errors.js';

/** The size on the wire of an answer that the SDK's client returned. */
export function bytesOf(output: object): number {
  return (output as { $metadata: { bytes: number } }).$metadata.bytes;
}

/** The capacity units that an answer reports. */
export function unitsOf({ ConsumedCapacity: spent }: sdk.GetItemOutput | sdk.BatchGetItemOutput): number {
  if (!Array.isArray(spent)) return spent?.CapacityUnits ?? 0;
  return spent.reduce((sum, { CapacityUnits = 0 }) => sum + CapacityUnits, 0);
}

/**
 * The SDK's protocol with plain JSON as the codec, which is several times as fast on a page and loses no attribute.
 * Dates stay numbers, and no idempotency token is made up. Errors are left to the SDK.
 */
export class ItemJsonProtocol extends AwsJson1_0Protocol {
  protected override serializer = new ItemJsonSerializer();

  override async deserializeResponse<Output extends smithy.MetadataBearer>(
    operation: smithy.OperationSchema,
    context: smithy.HandlerExecutionContext & smithy.SerdeFunctions,
    response: smithy.HttpResponse,
  ): Promise<Output> {
    if (response.statusCode >= 300) return super.deserializeResponse(operation, context, response);
    const { buffer, byteOffset, length: bytes } = await collectBody(response.body, context);
    await turnToDecode(bytes);
    const output = objectIn(Buffer.from(buffer, byteOffset, bytes).toString());
    if (!output || response.statusCode !== 200) throw new BrokenAnswer();
    return Object.assign(output as Output, { $metadata: { httpStatusCode: 200, bytes } });
  }
}

class ItemJsonSerializer implements smithy.ShapeSerializer<string> {
  #text = '';

  write(_schema: smithy.Schema, input: unknown): void {
    this.#text = itemJson(input as object);
  }

  flush(): string {
    return this.#text;
  }

  setSerdeContext(): void {}
}

/** The parser's own error is dropped, since it quotes the answer, which may hold columns that the user must not see. */
function objectIn(text: string): object | undefined {
  try {
    const parsed = parseItemJson<unknown>(text);
    if (parsed?.constructor !== Object) return undefined;
    // A member that is null counts as absent.
    if (!Object.values(parsed).includes(null)) return parsed;
    return Object.fromEntries(Object.entries(parsed).filter(([, member]) => member !== null));
  } catch {
    return undefined;
  }
}
