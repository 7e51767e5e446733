---
# ansible-playbook awx/setup.yml -e awx_project_url=... -e awx_image=... -e '{awx_credentials: [production]}'
# Needs the awx.awx collection, which logs in with CONTROLLER_HOST and its other variables. See docs/awx.md.
- name: Create the job templates, the schedules and the workflow in AWX
  hosts: localhost
  gather_facts: false
  vars_files:
    - definitions.yml
  module_defaults:
    awx.awx.execution_environment: &in_organization
      organization: "{{ awx_organization }}"
    awx.awx.project: *in_organization
    awx.awx.inventory: *in_organization
    awx.awx.job_template: *in_organization
    awx.awx.schedule: *in_organization
    awx.awx.workflow_job_template: *in_organization
    awx.awx.workflow_job_template_node: *in_organization
  tasks:
    - name: Check the settings
      ansible.builtin.assert:
        that: [awx_project_url is defined, awx_image is defined]
        fail_msg: Set awx_project_url to your project's Git URL, and awx_image to the image that you built.
        quiet: true

    - name: Read what AWX has
      ansible.builtin.set_fact:
        __awx_templates: >-
          {{ query('awx.awx.controller_api', 'job_templates', return_all=true,
                   query_params={'name__startswith': awx_prefix ~ ' ', 'organization__name': awx_organization}) }}
        __awx_nightly: >-
          {{ query('awx.awx.controller_api', 'schedules', query_params={'name': awx_prefix ~ ' nightly'}) }}
        __awx_images: "{{ query('awx.awx.controller_api', 'execution_environments', query_params={'name': 'lifeboat'}) }}"

    - name: Register the execution environment
      awx.awx.execution_environment:
        name: lifeboat
        image: "{{ awx_image }}"
        pull: "{{ __awx_images | map(attribute='pull') | select | first | default(omit) }}"

    - name: Create the project
      awx.awx.project:
        name: lifeboat
        scm_type: git
        scm_url: "{{ awx_project_url }}"
        scm_branch: "{{ awx_project_branch | default(omit) }}"
        credential: "{{ awx_project_credential | default(omit) }}"
        default_environment: lifeboat

    - name: Create the inventory
      awx.awx.inventory:
        name: "{{ awx_inventory | default('lifeboat') }}"
        state: exists
      when: awx_inventory is defined or __awx_templates | length == 0

    - name: Create the job templates
      vars:
        own: "{{ __awx_templates | selectattr('name', 'eq', awx_prefix ~ ' ' ~ item.name) | list }}"
        recover: "{{ __awx_templates | selectattr('name', 'eq', awx_prefix ~ ' recover') | list }}"
        # A template that an update adds takes after the others. With no credential it would act on AWX's own cluster.
        model: "{{ (own + recover + __awx_templates) | first | default({}) }}"
        model_credentials: "{{ model.summary_fields.credentials | default([]) | map(attribute='name') | list }}"
        named: "{{ awx_credentials | default('') }}"
        model_variables: "{{ (model.extra_vars | default('', true) | string | from_yaml) or {} }}"
        # Variables that are this template's alone: only its own setting replaces them.
        model_items: "{{ model_variables | dict2items }}"
        kept: "{{ model_items | selectattr('key', 'in', item.keeps | default([])) | items2dict }}"
        shared: "{{ model_items | rejectattr('key', 'in', item.keeps | default([])) | items2dict }}"
      awx.awx.job_template:
        name: "{{ awx_prefix }} {{ item.name }}"
        description: "{{ item.description }}"
        project: lifeboat
        playbook: "{{ awx_playbook_folder }}/{{ item.playbook }}.yml"
        inventory: "{{ awx_inventory | default(model.summary_fields.inventory.name) | default('lifeboat') }}"
        credentials: >-
          {{ (omit if own else model_credentials) if named is none or named == ''
             else named.split(',') | map('trim') | list if named is string else named }}
        job_type: "{{ item.job_type | default('run') }}"
        ask_job_type_on_launch: "{{ 'survey' in item }}"
        diff_mode: "{{ item.job_type | default('run') == 'check' }}"
        extra_vars: >-
          {{ item.defaults | default({}) | combine(awx_extra_vars | default(shared),
                                                   item.given | default(kept, true), item.extra_vars | default({})) }}
        survey_enabled: "{{ 'survey' in item }}"
        survey_spec: >-
          {{ {'name': '', 'description': '', 'spec': item.survey | map('extract', awx_questions) | list}
             if 'survey' in item else omit }}
      loop: "{{ awx_job_templates }}"
      loop_control:
        label: "{{ item.name }}"

    - name: Schedule the diagnosis
      awx.awx.schedule:
        name: "{{ awx_prefix }} watch"
        unified_job_template: "{{ awx_prefix }} watch"
        rrule: "{{ awx_schedule | default('DTSTART:20250101T000000Z RRULE:FREQ=MINUTELY;INTERVAL=15') }}"
        state: "{{ 'present' if awx_schedule is defined else 'exists' }}"

    # It costs money and deletes old snapshots, so it starts switched off unless awx_nightly says what to cover.
    - name: Schedule the nightly snapshots
      awx.awx.schedule:
        name: "{{ awx_prefix }} nightly"
        unified_job_template: "{{ awx_prefix }} nightly"
        rrule: >-
          {{ awx_nightly_schedule | default(omit if __awx_nightly else
                                            'DTSTART:20250101T020000Z RRULE:FREQ=DAILY;INTERVAL=1') }}
        enabled: "{{ awx_nightly | length > 0 if awx_nightly is defined else omit if __awx_nightly else false }}"
      when: "'nightly' in awx_job_templates | map(attribute='name')"

    - name: Create the workflow
      awx.awx.workflow_job_template:
        name: "{{ awx_prefix }} recover with approval"
        description: Diagnose, plan, wait for approval, then carry out that plan and no other.
        survey_enabled: true
        survey_spec:
          name: ""
          description: ""
          spec: "{{ awx_recover_survey | map('extract', awx_questions) | list }}"

    - name: Create its steps, the last one first, since each names the next
      awx.awx.workflow_job_template_node:
        workflow_job_template: "{{ awx_prefix }} recover with approval"
        identifier: "{{ item.identifier }}"
        unified_job_template: "{{ awx_prefix ~ ' ' ~ item.template if 'template' in item else omit }}"
        lookup_organization: "{{ awx_organization }}"
        approval_node: "{{ item.approval | default(omit) }}"
        success_nodes: "{{ item.then | default(omit) }}"
      loop: "{{ awx_workflow | reverse | list }}"
      loop_control:
        label: "{{ item.identifier }}"
