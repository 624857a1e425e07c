package script_test

var language = grammar{
	"program": {`local a,b,t,fs,out=1,nil,{1,2,x=3},{},{} local function id(...) return ... end local function put(...) out[#out+1]=show(...) end ` +
		`local function main(c,d,...) <block> <block> return <e> end put(pcall(main,2,false,5,6)) for _,f in ipairs(fs) do put(f()) end ` +
		`put(a,b,t.x,t[1],t[2],t[3],t[7]) return out`},
	"block": {"<s>", "<s> <s>", "<s> <s> <s>"},
	"s": {"put(<e>,<e>);", "<target> = <e>;", "<target>,<target> = <e>,<e>;", "<target>,<target> = <e>;", "<v> = <e>,<e>;", "local <v>;",
		"local <v> = <e>;", "local <v>,<v> = <e>;", "if <e> then <block> end", "if <e> then <block> elseif <e> then <s> else <s> end",
		"do <block> end", "for i=1,2 do <block> if <e> then break end end", "for _,<v> in ipairs({<n>,<n>}) do <block> end",
		"for <v> in next,{<n>} do <block> break end", "while <e> do <block> do local c=<e> fs[#fs+1]=function() return c end break end end",
		"do local n=0 repeat <block> n=n+1 until n>1 or <e> end", "fs[#fs+1]=function() return <v> end;",
		"put(pcall(function(...) <block> return <e> end,<e>));", "if <e> then return <e>,<e> end"},
	"target": {"<v>", "<v>", "t.x", "t[<k>]"},
	"v":      {"a", "b", "c", "d"},
	"k":      {"1", "2", "3", "7"},
	"leaf":   {"<v>", "<v>", "<v>", "nil", "true", "false", "1", "2.5", "'3'", "'s'", "t.x", "t[<k>]", "...", "(...)"},
	"n":      {"<k>", "(tonumber(<v> or 1) or 4)", "<n> + <n>", "(<n> * <n>)", "(<n> % 3)", "#ARGV", "(<e> and <n> or <n>)"},
	"e": {"<leaf>", "<leaf>", "<e> and <e>", "<e> or <e>", "(<e> and <e>)", "(<e> or <e>)", "not <e>", "(<e>) == (<e>)", "<v> ~= <leaf>",
		"(<n> < <n>)", "(<n> >= <n>)", "<n>", "(<n> .. <n> .. 'x')", "id(<e>,<e>)", "(id(<e>))", "id()", "({<e>,<e>,y=<e>})[<k>]",
		"select('#',<e>,<e>)", "('abc'):sub(<n>)", "(<v> + <leaf>)"},
}

// objects adds metatables, coroutines, tail calls, and many ways to fail.
var objects = language.with(grammar{
	"s": {"put(pcall(function() <s> <s> end));", "put(pcall(function() return <any> end));", "put(pcall(function() <place> = <any> end));",
		"put(pcall(function() if <any> then put(1) end end));", "put(pcall(function() local x; x,<place> = <any>,<any> end));", "<v> = <object>;",
		"put(xpcall(function() error(<leafs>,<level>) end,function(e) return show(e,'!') end));",
		"do local function g(...) error(<leafs>,<level>) end local function h(x) return g(x) end put(pcall(function() h() end)) end",
		"do local co=coroutine.wrap(function(...) <s> put(coroutine.yield(<e>)) <s> return <e> end) put(pcall(co,<e>)) put(pcall(co,1,2)) put(pcall(co)) end",
		"do local co=coroutine.create(function(c) fs[#fs+1]=function() return c end c=<any> coroutine.yield(c) end) put(coroutine.resume(co,7)) put(coroutine.status(co)) end",
		"put(pcall(function() for i=<bound>,<bound>,<step> do put(i) fs[#fs+1]=function() return i end end end));",
		"put(pcall(function() for k,v in <o> do put(k,v) break end end));", "put((function(c,...) return arg.n,arg[1],c end)(<e>,<e>));",
		"do local o={p={}} function o.p:m(c) return self==o.p,c end put(o.p:m(<e>)) end", "collectgarbage();"},
	"any": {"<o>", "<o> <op> <o>", "<o> <op> <o> <op> <o>", "<prefix> <o>", "<prefix> <o> <op> <o>", "(<any>) <op> <o>", "<o> <op> (<any>)", "<place>",
		"<base>(<o>)", "<base>:m(<o>)", "<place>(<o>,<o>)", "<base>{<o>}", "<base>'s'", "#{<o>,<o>,[<o>]=<o>}", "string.len(<o>)", "('x'):rep(<o>)"},
	"place":  {"<base>.x", "<base>[<o>]", "<base>.x.y", "<base>[1]", "nothing", "<base>['q'][2]"},
	"base":   {"<v>", "t", "(<o>)", "<object>", "id(<o>)"},
	"o":      {"<v>", "<leafs>", "<leafs>", "<object>", "t.x", "t.none", "t[<k>]", "id(<v>)", "math", "(<v> or <v>)"},
	"leafs":  {"nil", "true", "1", "2", "2.5", "'3'", "'s'", "{}"},
	"op":     {"+", "-", "*", "/", "%", "^", "..", "..", "<", "<=", ">", ">=", "==", "~=", "and", "or"},
	"prefix": {"-", "#", "not"},
	"level":  {"nil", "0", "1", "2", "3", "4"},
	"bound":  {"1", "3", "'2'", "0.5", "nil", "{}"},
	"step":   {"1", "-1", "0.7", "'2'", "'x'"},
	"object": {"setmetatable({},{<handler>,<handler>})", "setmetatable({1,x=2},{__eq=id,__lt=id,<handler>})"},
	"handler": {"__index=t", "__index=id", "__index=5", "__newindex=put", "__newindex=t", "__call=id", "__call=1", "__concat=function(x,y) return type(x)..type(y) end",
		"__add=rawequal", "__sub=id", "__mod=error", "__unm=function(...) return select('#',...) end", "__le=rawequal", "__lt=rawequal", "__eq=id", "__pow={}"},
})

// tables has holes, but sets no key that is not there to nil: where Lua then puts it depends on its hash function.
var tables = grammar{
	"program": {`local t,out=<start>,{} local function put(...) out[#out+1]=show(...) end ` +
		`local function whole() for i=1,#t do if not t[i] then return end end return true end <ops> <ops> <ops> ` +
		`local n=0 for k,v in pairs(t) do n=n+1 end return {out,n,t,table.maxn(t)}`},
	"start": {"{}", "{<items>}", "{<items>,<items>,unpack({<items>})}", "{<items>,x=1}", "cmsgpack.unpack(cmsgpack.pack({1,2,3}))"},
	"items": {"<item>", "<item>,<items>", "<item>,<item>,<item>,<items>"},
	"item":  {"1", "2", "3", "4", "5", "nil"},
	"ops":   {"<op> put(#t)", "<op> <ops>"},
	"op": {"t[#t+1]=<i>;", "table.insert(t,<i>);", "for i=1,<i> do t[#t+1]=i end", "put(table.remove(t));", "if whole() then put(table.remove(t,1)) end", "if whole() then table.insert(t,1,<i>) end",
		"if t[2] and #t>3 then t[2]=nil end", "put(pcall(table.concat,t,',',1,<i>));", "put(unpack(t));", "if whole() then table.sort(t) end", "put(pcall(cjson.encode,{unpack(t)}));"},
	"i": {"1", "2", "3", "5", "9", "17"},
}

// arguments gives each library function values of any type.
var arguments = grammar{
	"program": {"return try(function() return <function>(<values>) end)", "return try(<function>,<value>,<value>)"},
	"values":  {"", "<value>", "<value>,<value>", "<value>,<value>", "<value>,<value>,<value>", "<value>,<value>,<value>,<value>"},
	"value":   {"nil", "false", "0", "1", "2", "-1", "2.5", "''", "'2'", "'a'", "'b%'", "'a\\0b'", "{}", "{3,1,2}", "type", "cjson.null"},
	"function": {"assert", "error", "getmetatable", "ipairs", "loadstring", "next", "pairs", "pcall", "rawequal", "rawget", "rawset", "select", "setmetatable",
		"tonumber", "tostring", "type", "unpack", "xpcall", "string.<string>", "string.<string>", "string.<string>", "table.<table>", "table.<table>",
		"math.<math>", "bit.<bit>", "coroutine.<coroutine>", "cjson.encode", "cjson.decode", "cmsgpack.<cmsgpack>", "struct.<struct>", "redis.<redis>"},
	"string":    {"byte", "char", "find", "format", "gmatch", "gsub", "len", "lower", "match", "rep", "reverse", "sub", "upper"},
	"table":     {"concat", "foreach", "foreachi", "getn", "insert", "maxn", "remove", "setn", "sort"},
	"math":      {"abs", "atan2", "ceil", "exp", "floor", "fmod", "frexp", "ldexp", "log", "log10", "max", "min", "modf", "pow", "sqrt", "acos"},
	"bit":       {"tobit", "bnot", "band", "bxor", "lshift", "arshift", "rol", "tohex", "bswap"},
	"coroutine": {"create", "resume", "running", "status", "wrap", "yield"},
	"cmsgpack":  {"pack", "unpack", "unpack_one", "unpack_limit"},
	"struct":    {"pack", "unpack", "size"},
	"redis":     {"sha1hex", "error_reply", "status_reply", "pcall"},
}

var libraries = grammar{
	"program": {
		"return {try(string.find,'<text>','<pattern>',<from>),try(string.match,'<text>','<pattern>')}",
		"return try(string.gsub,'<text>','<pattern>','<replacement>')",
		"return try(function() local r='' for a,b in ('<text>'):gmatch('<pattern>') do r=r..show(a,b)..',' end return r end)",
		"return try(string.format,'%<flag><flag><width><precision><verb>',<number>)",
		"return try(function() return cjson.encode({cjson.decode([=[<json>]=])}) end)",
		"return show(tonumber('<digits><digits><digits>'),<number> .. '',cmsgpack.pack(<number>),bit.tobit(<number>))",
		"return try(function() local f='<field><field><field>' local s=struct.pack(f,<from>,<number>,7) return s,struct.unpack(f,s) end)",
	},
	"text":    {"<letter>", "<letter><text>", "<letter><letter><text>"},
	"letter":  {"a", "a", "b", "B", "1", " ", "(", ")", "-", "]", "."},
	"pattern": {"<item>", "<item><pattern>", "(<pattern>)", "(<pattern>)<pattern>", "^<pattern>", "<pattern>$"},
	"item":    {"<class>", "<class>", "<class>*", "<class>+", "<class>-", "<class>?", "()", "%1", "%b()", "%f[%w]"},
	"class": {"<letter>", ".", ".", "%a", "%d", "%W", "%s", "%p", "%u", "%x", "%.", "[<letter><letter><letter>]", "[^<letter>%d]",
		"[a-b]", "%", "["},
	"replacement": {"", "x", "%0", "%1", "%2%1", "%%", "%"},
	"from":        {"1", "2", "-2", "0", "50"},
	"flag":        {"", "", "", "-", "+", " ", "0", "#"},
	"width":       {"", "3", "12"},
	"precision":   {"", "", ".", ".0", ".2", ".15"},
	"verb":        {"d", "i", "u", "x", "X", "o", "e", "E", "f", "g", "G", "s", "c", "q"},
	"number":      {"0", "1", "(-1)", "0.5", "65", "(-123.456)", "1e5", "1e15", "(2^31)", "(2^53)", "1e-7", "999999.5", "(1/3)", "(1/0)"},
	"digits":      {"", "0", "1", "0x", "e", "E5", ".", "-", "+", " ", "f", "p1", "inf"},
	"json":        {"<token>", "[<json>,<json>]", `{"k":<json>}`, "<json><token>", " <json>"},
	"token": {"1", "-0.5", "1e3", "1e", "007", "true", "null", `"a"`, `"\u0041\t"`, `"\u12"`, `"`, "[]", "{}", ",", ":", "]", "nan",
		"+", "-", "x", "0x1"},
	"field": {"b", "B", "h", "I", "i3", "l", "d", "f", "x", ">", "<", "!4", "c1", "s"},
}
