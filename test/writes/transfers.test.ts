import { loadTransactionalStores } from '../support/writable.js';
import { testBank } from './bank.js';

testBank(loadTransactionalStores);
