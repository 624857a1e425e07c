# Sidekiq. Its worker requires this file too.
require "sidekiq"
require "sidekiq/api"

# redis-rb 4.8 would warn of each pipeline that Sidekiq 6.4 sends.
Redis.silence_deprecations = true

options = { network_timeout: 35 }
Sidekiq.configure_server { |config| config.redis = options }
Sidekiq.configure_client { |config| config.redis = options }

QUEUES = ENV.fetch("QUEUES").split.freeze

class Echo
  include Sidekiq::Worker

  def perform(n) = Sidekiq.redis { |redis| redis.rpush("result:#{n}", n) }
end

class Count < Echo
  def perform(n)
    File.write(ENV.fetch("RUNS"), "#{n}\n", mode: "a")
    super
  end
end

def expect(got, want)
  raise "got #{got.inspect}, want #{want.inspect}" unless got == want
end

def await_result(n) = expect(Sidekiq.redis { |redis| redis.blpop("result:#{n}", timeout: 0) }.last, n.to_s)

ACTIONS = {
  "send" => ->(n) { Count.set(queue: QUEUES[n % QUEUES.size]).perform_async(n) },
  "postpone" => ->(n) { Count.perform_in(1, n) },
  "receive" => ->(n) { await_result(n) },
  "settle" => ->(_) { expect([*Sidekiq::Queue.all, Sidekiq::RetrySet.new, Sidekiq::DeadSet.new].sum(&:size), 0) },
  "exercise" => lambda do |_|
    Sidekiq::Client.push_bulk("class" => Echo, "args" => [["a"], ["b"]])
    id = Echo.perform_in(3600, "c")
    Sidekiq::ScheduledSet.new.find_job(id).add_to_queue
    %w[a b c].each { |name| await_result(name) }
    sleep 0.02 until Sidekiq::Stats.new.processes_size == 1
  end
}.freeze

unless Sidekiq.server?
  $stdout.sync = true
  $stdin.each_line do |line|
    verb, n = line.split
    ACTIONS.fetch(verb).call(Integer(n))
    puts "ok"
  rescue StandardError => e
    puts e.inspect.dump
  end
end
