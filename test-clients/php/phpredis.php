<?php
// phpredis, at its defaults.

function connect(): Redis
{
    $url = parse_url(getenv('REDIS_URL'));
    $client = new Redis();
    $client->connect($url['host'], $url['port']);
    $client->select((int) ltrim($url['path'], '/'));
    return $client;
}

function expect($got, $want): void
{
    if ($got !== $want) {
        throw new Exception('got ' . json_encode($got) . ', want ' . json_encode($want));
    }
}

$client = connect();

$actions = [
    'send' => function ($n) use ($client) {
        expect($client->multi()->incr('transactions')->exec(), [$n + 1]);
        expect($client->incr('sent'), $n + 1);
        expect($client->rPush('numbers', $n) > 0, true);
    },
    'receive' => fn ($n) => expect($client->blPop(['numbers'], 0), ['numbers', "$n"]),
    'settle' => fn ($total) => expect([$client->get('sent'), $client->lLen('numbers')], ["$total", 0]),
    'exercise' => function () use ($client) {
        $client->pipeline()->hSet('user', 'name', 'Ada')->zAdd('scores', 1.5, 'a')->rPush('queue', 'job')->exec();
        expect($client->hGetAll('user'), ['name' => 'Ada']);
        expect($client->zRange('scores', 0, -1, true), ['a' => 1.5]);
        expect($client->blPop(['queue'], 1), ['queue', 'job']);
        $client->watch('counter');
        expect($client->multi()->set('counter', 1)->incr('counter')->exec(), [true, 2]);
        expect($client->evalSha($client->script('load', "return redis.call('INCRBY', KEYS[1], 5)"), ['counter'], 1), 7);
        $client->watch('counter');
        connect()->incr('counter');
        expect($client->multi()->incr('counter')->exec(), false);
    },
];

while ($line = fgets(STDIN)) {
    [$verb, $n] = explode(' ', $line);
    try {
        $actions[$verb]((int) $n);
        echo "ok\n";
    } catch (Throwable $error) {
        echo json_encode((string) $error), "\n";
    }
}
