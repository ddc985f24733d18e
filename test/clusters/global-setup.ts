export { maskUserSettings as default } from '../../sandbox/environment.js';
