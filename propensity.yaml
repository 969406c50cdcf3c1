# The example company, a telecom. `propensity demo` writes its data.
customer_id: customer_id
timezone: Europe/Berlin
currency: EUR
labels: {data_gb: Mobile data in GB, map_opens: Times the map was opened}

customers: {path: data/customers.parquet, since: joined_on, until: left_on}
contacts: {path: data/contacts.parquet, time: sent_at, product: product, channel: channel}
purchases: {path: data/purchases.parquet, time: bought_at, product: product, amount: amount}

channels:
  sms: {cost: 0.04, reachable: "has_phone"}
  push: {cost: 0.002, reachable: "has_app"}
  email: {cost: 0.001}

opt_outs: {path: data/opt_outs.csv, channel: channel}
frequency_cap: {contacts: 3, days: 30}
holdout: 0.02

product_defaults: {response_days: 14}
