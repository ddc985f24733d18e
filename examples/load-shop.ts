// Fills the stores of docker-compose.yml with the demo's shop. A store that already has it is left alone.
import { ListTablesCommand } from '@aws-sdk/client-dynamodb';
import { demoSize, shop } from '../sandbox/datasets/shop.js';
import { dynamoClient } from '../sandbox/dynamodb/dynalite.js';
import { loadDynamo } from '../sandbox/dynamodb/load-dynamodb.js';
import { loadOpenSearch } from '../sandbox/opensearch/load-opensearch.js';

const [dynamoEndpoint, openSearchUrl] = process.argv.slice(2);
if (!dynamoEndpoint || !openSearchUrl) throw new Error('Usage: load-shop.ts <DynamoDB endpoint> <OpenSearch URL>');

const fixture = shop(demoSize);
const dynamo = dynamoClient(dynamoEndpoint);
const { TableNames } = await dynamo.send(new ListTablesCommand());
if (!TableNames?.includes('orders')) await loadDynamo(dynamo, fixture.dynamodb);

const customers = await fetch(`${openSearchUrl}/customers`, { method: 'HEAD' });
if (!customers.ok) await loadOpenSearch(openSearchUrl, '', fixture.opensearch);
