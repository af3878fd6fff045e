#!/usr/bin/env node
// These only ask the server and print, so loading is most of their time. src/cli/bundles says what each file holds.
const short = require("./short-commands.json");
if (Object.hasOwn(short, process.argv[2])) require("../dist/bin/short-commands.cjs").runProgram();
else require("../dist/bin/main.js");
